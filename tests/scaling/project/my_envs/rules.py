def forward(observation):
    return 1
