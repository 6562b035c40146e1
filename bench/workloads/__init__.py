"""What is run: operators, models, functions and graphs, with their inputs.

Nothing here times or prints. These modules import neither `harness` nor `suites`.
"""
