"""What a user should know about a fit, and what to do about it.

A note is one function that yields `Note`s, listed in the `FINDERS` of the module that has what it looks at:

    data    the tables as they were read
    fit     the best fit and its residuals; found when a run ends, and stored in the chain
    shape   the draws
    tuning  the sampler's settings

`convergence` gives the verdict, and its reasons as notes.
"""
