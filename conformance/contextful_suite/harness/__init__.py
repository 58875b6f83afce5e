"""What the checks stand on: worlds, the driver, clients and the pytest plugin."""
