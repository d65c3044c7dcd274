from blindspot_pp.cli import main

main()
