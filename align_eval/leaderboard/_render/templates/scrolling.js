// Keeps a wide table readable while it scrolls, and the focus in sight.

/** Holds a table or a figure, and shows when it goes on to the right. */
function scroller(name, content) {
  const box = html("div", { class: "scroll", id: `${name}-scroll`, tabindex: 0, onscroll: () => update() }, content);
  const onclick = () => box.scrollBy({ left: 0.8 * (box.clientWidth - (pinned()?.offsetWidth ?? 0)), behavior: "smooth" });
  const more = html("button", { class: "more", tabindex: -1, onclick }, "More to the right \u2192");
  const frame = html("div", { class: "frame" }, more, box);
  const pinned = () => content.querySelector("thead .model");

  function update() {
    frame.classList.toggle("wide", box.scrollWidth > box.clientWidth + 1);
    frame.classList.toggle("goes-on", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
    if (!pinned()) return;
    // A number that is partly under the names could lose its minus sign, so its column is blanked.
    const edge = pinned().getBoundingClientRect().right;
    for (const heading of content.tHead.rows[0].cells) {
      const start = heading.getBoundingClientRect().left + parseFloat(getComputedStyle(heading).paddingLeft);
      const covered = heading.cellIndex > pinned().cellIndex && !heading.matches(".notes") && start < edge - 1;
      if (covered === heading.matches(".covered")) continue;
      for (const row of content.rows) row.cells[heading.cellIndex]?.classList.toggle("covered", covered);
    }
  }

  const sizes = new ResizeObserver(() => {
    if (!frame.isConnected) return sizes.disconnect();
    box.style.scrollPaddingLeft = `${pinned()?.offsetWidth ?? 0}px`;
    if (content.tHead) {
      box.style.setProperty("--head", `${content.tHead.offsetHeight}px`);
      box.style.setProperty("--travel", `${box.offsetHeight}px`);
    }
    update();
  });
  for (const each of [box, content]) sizes.observe(each);
  return frame;
}

const bar = document.getElementById("filters");
const barHeight = () => (getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0);
new ResizeObserver(() => document.body.style.setProperty("--bar", `${barHeight()}px`)).observe(bar);

// A browser takes what lies under the bar, or under a table's headings, to be in sight.
function revealFocus() {
  const target = document.activeElement;
  if (!target.closest("main section, #guide")) return;
  const headings = target.closest("tbody")?.parentElement.tHead.offsetHeight ?? 0;
  const hidden = barHeight() + headings + 8 - target.getBoundingClientRect().top;
  if (hidden > 0) scrollBy(0, -hidden);
}
addEventListener("keydown", ({ key }) => key === "Tab" && requestAnimationFrame(revealFocus));
