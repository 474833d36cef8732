from hilum.cli.main import main

main()
