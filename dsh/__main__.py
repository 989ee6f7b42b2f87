from dsh.cli.main import run

run()
