"""The scheduler's constants, each with its reason. Numbers that describe a CPU are in `target/cpus.py`."""

# Costs

TRANSPOSE_COST = 4
"""What moving a vector through a register transpose costs, in loads."""
TRANSPOSED_WRITE_COST = 2
"""What a transposed write costs beyond that, as its rows are stored in halves."""
STRIDE_TWO_LOADS = 3
"""Reading every other element takes two loads and a shuffle."""
GATHER_LOADS_PER_LANE = 2
"""A gather loads each lane and then inserts it."""
MATH_OP_COST = 12
"""The instructions of an inline math function, such as exp."""
TILE_CYCLES = 20
"""Entering and leaving the reduction loops of one register tile."""
SELECTION_CYCLES = 30
"""Merging the lanes of an argmax, and finding the trip that won."""
ROW_ADDRESS_CYCLES = 2
"""Working out where one row of a register tile starts."""
LOAD_ISSUE_CYCLES = 1 / 3
"""What a load adds to a trip even when the load ports keep up, for its address and its issue slot."""
LOOP_CYCLES = 0.25
"""What the counter and the branch add to a trip."""
CONFLICT_SLOWDOWN = 1.3
"""How much slower a register tile runs if its rows evict each other from the L1 cache."""
UNKNOWN_AXIS = 1024
"""In a stride, a size that is only known at run time may be the worst there is for the cache."""

# Register tiles

CODE_BUDGET = 48
"""Unrolling for its own sake stops at about so many instructions."""
TILE_CODE_BUDGET = 4 * CODE_BUDGET
"""Unrolling that saves loads stops at about so many."""
MAX_UNROLL = 4
"""More vectors than this in one trip of an elementwise loop save no more time."""
MAX_REGISTER_TILE = 512
"""The most copies of a body that a given schedule may ask for. More take too long to compile."""
MAX_VECTORS, MAX_ROWS, MAX_ROWS_OF_TWO_LOOPS = 8, 14, 16
"""A reduction's tile, along the lanes and along other loops. Each row needs an address register."""
MAX_ROW_LOOPS = 3
"""Only the innermost few parallel loops are tried for rows, as the others are far apart in memory."""
DOT_BLOCK_ROWS = 4
"""When the lanes hold partial sums, so many rows of each operand share their loads and fit the registers."""
SPARE_REGISTERS = 2
"""Kept free of accumulators, for the operands. A body longer than a multiply-add gets twice as many."""
HOISTED_LOADS = 4
"""LLVM keeps up to so many neighbouring loads together, even those of two unrolled steps."""
MAX_TAPS = 7
"""The longest window that is unrolled, so that neighbouring outputs share its loads."""
SKIPPED_TRIPS = 32
"""An inner loop of so many trips pays for the branches that keep it off the padding."""
MAX_SELECTOR_TRIPS = 8
"""The longest loop that is unrolled so that the selects on its index fold away."""
LONG_LOOP = 64
"""An inner loop of so many trips is worth unrolling by two, which halves its counting."""
DYNAMIC_TRANSPOSE_LANES = 16
"""With dynamic sizes, each row of a transposed tile has several versions. More lanes are no faster."""
BRIEF_USE = 256
"""A panel whose elements are read no more often than this spends much of its time arriving from L2."""
BRIEF_WEIGHT_BIAS, BRIEF_OPERAND_BIAS = 0.2, 0.7
"""How strongly such a panel favours a narrow tile. A weight is packed and prefetched, so it minds less."""
FULL_LANES = 0.9
"""Innermost loops are merged until this share of the lanes does useful work."""
HINT_TOLERANCE = 1.1
"""A register tile that is only a hint is kept if it should take at most this much longer than our own."""

# Packing and narrow operands

WORTH_PACKING = 24
"""How often each element must be read for a copy to pay, if it only improves the layout in the cache."""
WORTH_PACKING_SCALARS = 4 * WORTH_PACKING
"""The same for an operand that is broadcast, whose loads are cheaper to begin with."""
ALWAYS_WORTH_PACKING = 512
"""With so many reads of each element, the copy's time is lost in the noise."""
SCATTERED_STRIDE_LINES = 8
"""Rows so many cache lines apart use only a few of the cache's sets."""
WORTH_CONVERTING = 8
"""A narrow element that is read less often than this is cheaper to convert where it is used."""

# Cache tiles

FEW_USES = 16
"""A panel whose elements are read no more often than this is not worth keeping in the cache."""
L1_PANEL_SHARE = 0.75
"""How much of the L1 cache a resident panel, or its results, may take. The rest streams past."""
L1_PANEL_LIMIT = 4
"""A panel is cut into blocks for the L1 cache if it is over so many times as large."""
L2_PANEL_SHARE, L2_BLOCK_SHARE = 0.5, 0.25
"""A panel over the first share of the L2 cache is cut into blocks of the second."""
MIN_BLOCK_ROWS = 24
"""With fewer rows in a block, the weights would not arrive from the last cache in time."""
L3_WEIGHT_SHARE = 0.5
"""Weights that take no more of the last cache may be read again for each block of rows."""
L1_TILE_SHARE = 0.5
"""How much of the L1 cache a tile may take if it is to be there for its consumers."""
L1_ROWS_SHARE = 0.25
"""The same for the rows of a softmax or a norm, of which several tensors are alive at once."""
ROW_COUNTS = (1, 2, 4, 8, 16)
"""The rows that a tile of such an op may have: as many as can be totalled together in one vector."""
MIN_ROWS = 4
"""Fewer rows would leave their sums waiting on each other, even if these overflow the L1 cache."""
TILES_FOR_A_TAIL = 8
"""With at least so many tiles, a shorter last one costs little."""
WIDE_ROW_SHARE = 1 / 16
"""A walk down the columns of rows that take this share of the L1 cache evicts its own lines."""
SMALL_TRANSPOSE = 128
"""A matrix whose sides are no longer than this is transposed without tiles."""
TRANSPOSE_RUN = 256
"""The elements that a transpose's tile reads of each row. The lines that it writes then fill half the L1."""

# Fusion

MAX_NEST_MEMBERS = 32
"""The most ops that follow one root in its nest. Planning a nest takes time for each, and for each root."""
MAX_PRODUCER_CHAIN = 16
"""The longest chain of producers that moves into a nest. Each adds to the size of the next one's indices."""

# Tails

TILE_OVERLAP_RATIO, REGISTER_OVERLAP_RATIO = 40, 40
"""A last tile overlaps the one before it if the loop is so many times as long as the repeated trips."""
MAX_PEELS = 2
"""The most loops of one nest whose last tile is peeled. Each doubles the code."""

# Dynamic sizes

DYNAMIC_LOOP_HANDICAP = 1.15
"""A register tile along a loop of unknown size counts as so much slower, since the loop may be short."""
FEW_ROWS = 16
"""With no more rows than this, a contraction reads its other operand too seldom to pack it."""
MAX_VERSIONS = 3
"""Each version of an op adds to the compile time."""
MIN_VERSION_TRIPS, MIN_VERSION_TRIPS_IN_NETWORK = 128, 1 << 16
"""A version for a short loop needs so many trips of the others. In a network, small ops hardly count."""

# Chunks for threads

MIN_CHUNKED_CYCLES = 16_000
"""A parallel region costs 2,000 cycles, and more to move data between cores. Briefer ops gain little."""
MIN_CHUNK_SHARE = 1 / 4
"""A chunk takes at least this share of the time above, so that even one is worth waking a thread for."""
MIN_CHUNK_ROWS = 32
"""A chunk prefetches the next block of weights. With fewer rows it would end before that came from memory."""
CHUNK_START_CYCLES = 150
"""Finding a chunk's place in each operand, and starting its loops."""
THREAD_WEIGHTS = {2: 0.3, 8: 0.4, 32: 0.2, 96: 0.1}
"""The numbers of threads that a split should suit, and how much each counts."""
FEW_THREAD_WEIGHTS, FEW_THREAD_TOLERANCE = {2: 0.6, 8: 0.4}, 1.03
"""The same for common machines, and how much slower a split may be on those for the sake of large ones."""
CHUNK_COUNTS = (2, 4, 8, 16, 32, 64, 96, 128, 256)
"""The numbers of pieces to try to cut one loop into."""
DIVIDING_COUNTS = (3, 6, 7, 12, 14, 24, 28, 48, 56)
"""More to try if they divide the loop. The sides of images are often multiples of 7."""
STEPS_AT_A_TIME = 3
"""How many smaller steps of each loop the search looks at before it takes one."""
MAX_CHUNKS = 768
"""With eight for each thread of the largest machines, more would hardly improve the balance."""
CHUNK_TOLERANCE = 1.02
"""Splits whose times differ by less than this count as equally fast."""
MIN_SPLIT_REDUCTION = 64
"""A shorter reduction loop is not tried, as its partial results would be about as large as its inputs."""
UPDATE_CYCLES = 8
"""Loading one index of a scatter, and finding its place in the table."""
FLAT_CHUNK_ELEMENTS = 1 << 14
"""The chunk of an elementwise op whose dynamic loops are merged into one. It takes about 8,000 cycles."""
WORTH_SPLITTING = 0.9
"""An op is split if two threads should take less than this share of one thread's time."""
ROW_START_BYTES = 128
"""What starting a row in memory costs, as the bytes that could have been read instead."""
STAGING_PASSES = 2
"""A staged operand is also written, and read again."""
CACHED_READ_COST = 0.25
"""What reading an operand again from the cache costs, as a share of reading it from memory."""
UNCACHED_WEIGHT_COST = 3
"""Other layers push a network's weights out of the last cache too, so they take this many times as long."""
JOINING_COST = 4
"""Partial results lie in other cores' caches, so totalling them takes this many times as long as a read."""
PARTIAL_TILE_COST = 0.25
"""What the missing rows of a partial register tile still cost, since it loads more for each multiply."""
UNKNOWN_TRIPS = 1 << 20
"""An op whose sizes are only known at run time is taken to be at least so large."""

# Prefetching

PREFETCH_LINES = 8
"""How many cache lines ahead to fetch reads. More only queue for the few misses that a core keeps open."""
WRITE_PREFETCH_FACTOR = 2
"""Writes wait in the store buffer, so they are fetched this many times as far ahead as reads."""
PREFETCH_LOOP_FRACTION = 8
"""What is fetched past a loop's end is wasted, so the distance is at most an eighth of the loop."""
JUMP_LINES = 4
"""A stride of more cache lines than this starts a new run, which the hardware has to detect afresh."""
MIN_PREFETCH_PERIOD = 4
"""If so many trips would ask for the same line, a branch lets only the first do so. Each prefetch of a weight
that has yet to be paged in walks the page tables."""
BURST_LINES = 4
"""The most cache lines of a panel to ask for at once."""
