"""Relabel replayed transitions with goals that their episodes went on to achieve.

See "Hindsight Experience Replay" (Andrychowicz et al. 2017). The workers choose the goals and work out their rewards
(`labelling.py`), since they hold the envs, their infos and whole episodes. The learner stores those labels, and applies
them as it draws its batches (`relabelling.py`).
"""
