"""Every guarantee on every path, in every state: the cases of `fixtures/guarantees.yaml`."""
