"""The papers' formulas, written literally in float64 with numpy and scipy. Nothing here imports the product."""

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import rankdata, spearmanr

SETTINGS = [{"weights": "knn", "k_prop": k} for k in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)] + [
    {"weights": weights, "tau": tau} for weights in ("geomean", "max") for tau in (0.01, 0.03, 0.1, 0.3, 1.0)
]


def centred(x, centre, intact=None):
    x, intact = np.asarray(x, float), np.asarray(x if intact is None else intact, float)
    if centre == "none":
        return x
    x, spread = x - intact.mean(axis=0), intact.std(axis=0)
    return x if centre == "items" else x[:, spread > 0] / spread[spread > 0]


def standardised_units(x, words):
    """Each dimension standardised over `words`, then each row at unit length."""
    x = centred(x, "standardise", words)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def static_typicality(name, sets_of_norms):
    """For each set, rho of a hub model's embeddings of the words in running text: raw, then standardised."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    embeddings = AutoModel.from_pretrained(name).get_input_embeddings().weight.detach()

    def looked_up(words):
        ids = tokenizer([f" {word.strip().lower()}" for word in words], add_special_tokens=False).input_ids
        return np.array([embeddings[each].double().mean(axis=0).numpy() for each in ids])

    for norms in sets_of_norms:
        words = looked_up({item.strip().lower() for item in norms.items})
        items, names = looked_up(norms.items), looked_up(norms.categories)
        forms = [(centred(items, how, words), centred(names, how, words)) for how in ("none", "standardise")]
        yield [spearmanr(norms.typicality, -cdist(*form, "cosine").diagonal()).statistic for form in forms]


def distances(x, centre="items", decimals=12):
    return pdist(centred(x, centre), "correlation").round(decimals)  # rounding keeps exact ties tied


def rsa(a, b, **how):
    return spearmanr(distances(a, **how), distances(b, **how)).statistic


def _neighbour_order(d):
    square = squareform(d)
    np.fill_diagonal(square, np.inf)
    return np.argsort(square, axis=1, kind="stable")


def nw_rsa(a, b, settings=SETTINGS, **how):
    """Equations 1 and 2, for each setting."""
    n = len(a)
    da, db = distances(a, **how), distances(b, **how)
    u, v = rankdata(da), rankdata(db)
    orders = _neighbour_order(da), _neighbour_order(db)
    values = []
    for setting in settings:
        if setting["weights"] == "knn":
            k = min(max(round(setting["k_prop"] * n), 1), n - 1)
            mask = np.zeros((n, n), bool)
            for order in orders:
                mask[np.arange(n)[:, None], order[:, :k]] = True
            w = squareform(mask | mask.T, checks=False).astype(float)
        else:
            wa, wb = np.exp(-da / setting["tau"]), np.exp(-db / setting["tau"])
            w = np.sqrt(wa * wb) if setting["weights"] == "geomean" else np.maximum(wa, wb)
        w = w / w.max()
        du, dv = u - np.average(u, weights=w), v - np.average(v, weights=w)
        values.append(np.sum(w * du * dv) / np.sqrt(np.sum(w * du**2) * np.sum(w * dv**2)))
    return values


def cf_rsa(a, b, b_perturbed, centre="items", decimals=12):
    cross = cdist(centred(b, centre), centred(b_perturbed, centre, b), "correlation").round(decimals)
    off = ~np.eye(len(a), dtype=bool)
    return spearmanr(squareform(distances(a, centre, decimals))[off], cross[off]).statistic


def mapped(a, b, b_perturbed, solve, standardise=False):
    centre, scores = "standardise" if standardise else "items", []
    for fold in range(5):
        test = np.arange(len(a)) % 5 == fold
        x, y = centred(a, centre, a[~test]), centred(b, centre, b[~test])
        given = y if b_perturbed is None else centred(b_perturbed, centre, b[~test])
        predicted = given[test] @ solve(x[~test], y[~test])
        scores.append(np.corrcoef(x[test].ravel(), predicted.ravel())[0, 1])
    return np.mean(scores)


def procrustes(a, b, b_perturbed=None, standardise=False):
    def solve(x, y):
        u, s, vt = np.linalg.svd(y.T @ x, full_matrices=False)
        return u[:, s > 1e-10 * s[0]] @ vt[s > 1e-10 * s[0]]

    return mapped(a, b, b_perturbed, solve, standardise)


def related(n, width_a=24, width_b=32, noise=1.0, seed=0):
    """Two noisy views of the same eight latent dimensions."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 8))
    return [
        latent @ rng.normal(size=(8, d)) + noise * rng.normal(size=(n, d)) + 3 for d in (width_a, width_b)
    ]
