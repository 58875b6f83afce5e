from contextful_ref.cli import run

run()
