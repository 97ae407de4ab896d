from fedcore.cli.commands import main

main()
