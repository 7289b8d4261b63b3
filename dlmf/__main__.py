from dlmf.cli.main import main

main()
