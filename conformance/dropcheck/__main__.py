from dropcheck.cli import main

main()
