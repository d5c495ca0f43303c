from align_eval._cli import main

main()
