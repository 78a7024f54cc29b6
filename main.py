from a3c.cli import command

if __name__ == "__main__":
    command()
