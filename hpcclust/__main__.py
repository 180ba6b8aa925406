from hpcclust.cli.main import program

program()
