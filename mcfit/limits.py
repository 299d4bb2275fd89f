"""Every stated limit, in the order of docs/limits.md."""

# Data files

# Some 25 million rows of two columns; reading takes a few times this much memory.
MAX_FILE_BYTES = 1_000_000_000
# A few kilobytes of gzip or zip can unpack to more than any memory holds.
MAX_UNPACKED_BYTES = 1_000_000_000
# The empty cells count too: one stray cell far from the table makes millions of them.
MAX_SHEET_CELLS = 20_000_000
# More than the 16,384 of a spreadsheet.
MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 50 * MAX_COLUMNS
# Every label of a column takes the room of the longest.
MAX_LABEL_CHARACTERS = 200

# Configs

# A config with 5,000 priors fits; a larger file is most likely data, and slow to parse as YAML.
MAX_CONFIG_BYTES = 250_000
# The deepest real config, datasets.NAME.data.columns.NAME, has five levels.
MAX_CONFIG_NESTING = 20
# Aliases of aliases multiply: ten lines can stand for a billion values.
MAX_CONFIG_VALUES = 100_000
MAX_CONFIG_CHARACTERS = 100 * MAX_CONFIG_VALUES

# Models

# A sum of 100 peaks takes about 4,000 characters, and real formulas nest about 10 deep.
MAX_FORMULA_LENGTH = 50_000
MAX_FORMULA_NESTING = 100
# Real configs chain two or three.
MAX_DEFINITION_DEPTH = 100
# Definitions that each call the next twice double at every level.
MAX_DEFINITION_CALLS = 10_000
# The search and the metric hold dense matrices of this size.
MAX_PARAMETERS = 3000
# Each point then takes a twentieth of a second, and a fit needs thousands.
MAX_DENSE_PROCESS_ROWS = 2000
# A stiff step inverts a dense matrix of this size for every point.
MAX_ODE_STATES = 100
# Enough for 200 cycles of an oscillator. One point that takes them all holds up its whole batch.
MAX_ODE_STEPS = 4000
# Three doses a day for four years.
MAX_ODE_SEGMENTS = 5000

# Runs and chains

# Days of the fastest sampling.
MAX_ITERATIONS = 10**12
# The sampler itself uses a few hundred at most.
MAX_CHAINS = 100_000
# About an hour on a small fit.
MAX_ANNEALING_STEPS = 10_000_000
# 800 MB of draws: a million draws of 100 parameters.
MAX_STORED_VALUES = 100_000_000
# A billion stored values: far above real use, yet a small crafted file cannot ask for more.
MAX_CHAIN_BYTES = 8 * 2**30

# Predictions

# As a CSV, this many rows are about a gigabyte.
MAX_NEW_ROWS = 10_000_000
# Draws times rows: 2 GB.
MAX_LOG_LIKELIHOOD_VALUES = 250_000_000
# More draws than this no longer move a band or a cross-validation score visibly.
MAX_PREDICTION_DRAWS = 4000
# Draws times rows: a few seconds of arithmetic.
MAX_PREDICTION_VALUES = 50_000_000
# The function may be slow. With this many draws, a credible band's edge errs by 7% of its half-width.
MAX_PYTHON_DRAWS = 400

# Figures

MAX_TRACE_PARAMETERS = 32
MAX_CORNER_PARAMETERS = 10
# More points than this only hide one another.
MAX_FIGURE_ROWS = 4000
# With more points than this, error bars merge into a wall.
MAX_ERROR_BARS = 400
# Up to this many groups share a panel. More get one each, over a few pages.
MAX_OVERLAID_GROUPS = 4
MAX_FIGURE_PAGES = 6
# A 96-well plate, in its own layout.
MAX_OVERVIEW_FITS = 96
# The long side of an A0 poster is 47 inches.
MAX_FIGURE_INCHES = 50

# Reports

# The table of all the numbers has the rest.
MAX_REPORT_PRIORS = 60
# A 384-well plate.
MAX_REPORT_SKETCHES = 384
MAX_REPORT_FIGURES = 12
