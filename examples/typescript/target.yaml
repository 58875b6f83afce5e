adapter: provisioner
command: [node, dist/provisioner.js]
profiles: [sql]
