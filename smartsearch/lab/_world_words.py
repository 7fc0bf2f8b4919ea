"""The words from which the generated world's names are put together."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FIRST_NAMES = _words("""
    Ada Alan Anna Arthur Bella Boris Carl Clara Daniel Diana Edgar Elena Felix Fiona George Grace
    Hannah Hugo Ida Ivan Jack Julia Karl Kate Leo Lucy Marco Maya Nina Noah Olga Oscar Paul Paula
    Ralph Rosa Sam Sofia Tara Theo Vera Victor Walter Wendy Yuri Zoe Bruno Cora Dennis Emma Frank
    Gloria Henry Irene Jonas Laura Martin Nora Otto Ruth
""")
LAST_NAMES = _words("""
    Abbott Baker Bishop Blake Brooks Carter Chase Cole Cross Dale Drake Ellis Finch Ford Fox Frost
    Grant Gray Hale Hart Hayes Holt Hunt Kane Knight Lamb Lane Marsh Mason Moss Nash North Page
    Pike Price Quinn Reed Rhodes Ross Sharp Shaw Snow Stone Swift Todd Vance Wade Ward Webb West
    Wolfe Wright Young Barnes Dunn Flynn Gibbs Lowe Pratt Watts
""")
TITLE_ADJECTIVES = _words("""
    Amber Bitter Broken Burning Crimson Distant Empty Endless Fallen Frozen Gentle Golden Hidden
    Hollow Hungry Iron Last Lonely Lost Narrow Pale Quiet Restless Rising Sacred Scarlet Secret
    Silent Silver Sleeping Stolen Strange Sudden Tender Twisted Velvet Wandering Wicked Wild Winter
    Ancient Blind Careless Crooked Dusty Faithful Forgotten Patient Shining Wooden
""")
TITLE_NOUNS = _words("""
    Anchor Arrow Bell Bridge Candle Castle Circus Clock Compass Crown Desert Door Engine Feather
    Forest Fountain Garden Harbor Horizon Island Journey Kingdom Ladder Lantern Letter Meadow
    Mirror Moon Mountain Orchard Palace Promise River Road Shadow Ship Signal Station Storm Summer
    Temple Thief Tide Tower Train Valley Voyage Wall Window Wheel
""")
TOWN_STEMS = _words("""
    Ash Bar Bel Bram Bright Cal Clay Cold Crow Deep East Elm Fair Fern Glen Green Hazel High Kings
    Lark Long Maple Mill New Oak Pine Raven Red Rock Salt Sand Spring Thorn White Willow Wind
""")
TOWN_ENDINGS = _words("bury by dale field ford gate ham haven mouth port stead ton wick worth")
PROFESSIONS = _words("""
    actor architect astronomer chemist dancer engineer farmer historian lawyer painter pilot poet
    politician sailor sculptor surgeon
""")
INSTRUMENTS = _words("""
    accordion banjo bassoon cello clarinet flute guitar harp mandolin oboe organ piano trombone
    trumpet tuba violin
""")
# A kind of work, its maker's role, and the verb that links them.
WORKS = (
    ("film", "director", "directed"),
    ("novel", "author", "written"),
    ("opera", "composer", "composed"),
)
