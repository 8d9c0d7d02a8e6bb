from archbuild.cli.main import main

main()
