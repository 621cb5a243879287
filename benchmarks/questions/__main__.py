"""Measure each question beside the rule that it replaces: python -m benchmarks.questions DATA [PART ...].

A part that has finished is not run again; delete its .json file to repeat it.
"""

import warnings

from benchmarks.parts import parser_for, run_parts
from benchmarks.questions.calibration import calibration
from benchmarks.questions.items import similar, together, trending
from benchmarks.questions.users import again, audience, cart, diversity, search

PARTS = (together, similar, trending, again, cart, search, audience, diversity, calibration)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = parser_for(__doc__, PARTS, "questions").parse_args()
    run_parts(PARTS, options, options.data)
