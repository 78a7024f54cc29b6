import a3c


class Lengthen(a3c.Callback):
    every_steps = 256

    def on_step(self, run):
        run.call_envs("lengthen", 1)
