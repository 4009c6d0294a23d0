"""Finding a shortcut, and with it the groups, from features and labels alone.

A *shortcut* is an attribute that goes with the label in most rows, such as a bird's background. The rows in
which it does not are their class's *minority*. Bridges from those to the other rows of their class cross the
attribute and keep the label, so they teach a network to do without it (LISA, Yao et al. 2022).

1. `mixture` guesses the attribute from the first thing that a weak learner would pick up, and refines each
   guess by clustering within the classes along directions that all of them share.
2. `evidence` asks whether the minority is rare, distinct and learnable. Wrong labels are not learnable,
   and are taken out of a minority that is.
3. `search` joins these, and `marks` puts a found group into words.

That a weak learner's errors reveal the groups, with no group labels even for validation, is from XRM
(Pezeshki et al. 2024).
"""
