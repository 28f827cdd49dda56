from gdexp.cli import run

run()
