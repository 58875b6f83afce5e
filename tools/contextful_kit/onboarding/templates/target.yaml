# What the kit judges, and how it reaches it.
#   contextful-kit doctor --target target.yaml    tries each set-up step once
#   contextful-kit run --target target.yaml       gives the verdicts

# binary: a program with upstream's verbs. provisioner: a program of yours that sets up worlds.
adapter: $adapter

# A list, or one string split as a shell would. A relative path starts from this file's folder,
# and $${python} is the kit's own interpreter.
command: $command

# Added to the environment of every process. Reports hide the value if the name contains
# KEY, PASSWORD, PEPPER, SECRET or TOKEN.
# variables: {LOG_LEVEL: warn}

# What you claim, of sql, policy, http, time, retrieval, memory and cli.
# By default a binary claims all of them, and a provisioner those in its `hello`.
# profiles: [sql, policy]

# By default, all that the adapter has.
# transports: [stdio, http]

# false leaves out the checks that need DuckDB's own SQL.
# duckdb_dialect: true

# Your evidence for clauses that no test can judge, by requirement ID. They show as attested.
# attestations: {}
