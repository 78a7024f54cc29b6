env: {id: "my_envs.corridor:Corridor"}
workers: {envs: 4}
optim: {lr: 3e-3}
log: {console: false}
