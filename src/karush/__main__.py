from karush.cli import main

main()
