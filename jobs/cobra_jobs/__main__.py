from cobra_jobs.cli import main

main()
