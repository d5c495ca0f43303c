from align_eval.harness._cli import main

main()
