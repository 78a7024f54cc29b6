import time

from tests.tiny_envs import Constant


class Slow(Constant):
    """Sleeps through its steps, so that a trial can wait to be stopped without taking a core."""

    def __init__(self, seconds=0.01):
        super().__init__()
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


class Paying(Slow):
    """An episode's return is `5 * pay` whatever the agent does, so a sweep's ranking is known."""

    def __init__(self, pay=1.0, seconds=0.0, label=""):
        super().__init__(seconds)
        self.pay = pay

    def step(self, action):
        observation, _, *rest = super().step(action)
        if self.pay < 0 and self.steps == 3:
            raise ZeroDivisionError("the env's own complaint")
        return observation, float(self.pay), *rest
