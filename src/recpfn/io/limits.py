"""Limits on input. Each lies far above real use; past one, recpfn refuses at once."""

LINE_BYTES = 1 << 20  # of delimited text
RECORD_BYTES = 64 << 20  # of one JSON record
NESTING = 32  # levels of JSON or XML
TEXT_CHARACTERS = 100_000  # of one item's text
UNPACKED_BYTES = 16 << 30  # of one packed file
WORKBOOK_BYTES = 2 << 30  # of one Excel workbook, unpacked
PACKING_RATIO = 200  # unpacked to packed size, once a file unpacks to more than RATIO_FROM_BYTES
RATIO_FROM_BYTES = 64 << 20
CELLS_PER_BYTE = 100  # of a Parquet, Arrow or DuckDB file, once it has more than RATIO_FROM_CELLS
RATIO_FROM_CELLS = 100_000_000
HISTORY_EVENTS = 1_000_000  # of one history given to recommend_next
K = 10_000
PROMOTIONS = 64  # of one request
