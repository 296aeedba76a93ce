"""The classes of the closed-set detector, their synonyms, and how the classes relate."""


def _split_names(text: str) -> frozenset[str]:
    return frozenset(name.strip() for name in text.split(","))


_ANIMALS = "bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe"
_ROAD_VEHICLES = "bicycle, car, motorcycle, bus, truck"

CARRIED_CLASSES = _split_names(
    "backpack, umbrella, handbag, suitcase, skis, snowboard, skateboard, surfboard, baseball bat, "
    "baseball glove, tennis racket"
)
"""Belong to a person whom they touch."""
HANDHELD_CLASSES = _split_names(
    "tie, frisbee, sports ball, kite, bottle, wine glass, cup, cell phone, remote, book, laptop, teddy bear, "
    "toothbrush, hair drier, scissors"
)
"""Belong to a person whom they touch and whose bounding box contains most of them."""
WORN_CLASSES = _split_names("tie, baseball glove")
"""A point on one of these means the person."""
SURFACE_CLASSES = _split_names("dining table, bed, couch, refrigerator, oven")
"""A point inside one of these is often on an unknown object that lies on it."""
COCO_CLASSES = (
    CARRIED_CLASSES
    | HANDHELD_CLASSES
    | SURFACE_CLASSES
    | _split_names(
        f"person, {_ANIMALS}, {_ROAD_VEHICLES}, airplane, train, boat, traffic light, fire hydrant, "
        "stop sign, parking meter, bench, fork, knife, spoon, bowl, banana, apple, sandwich, orange, "
        "broccoli, carrot, hot dog, pizza, donut, cake, chair, potted plant, toilet, tv, mouse, keyboard, "
        "microwave, toaster, sink, clock, vase"
    )
)

# Keys are classes, and values are the names that select all of them.
_SYNONYMS = {
    "person": "people, human, man, men, woman, women, child, children, kid, boy, girl, lady, guy, tourist, "
    "pedestrian, passerby, passer by, passersby, passers by, bystander, crowd, everyone, everybody",
    _ANIMALS: "animal",
    _ROAD_VEHICLES: "vehicle, traffic",
    "car, truck": "car, automobile, van, suv",  # COCO labels vans and pickups as either.
    "truck": "lorry",
    "bicycle": "bike",
    "motorcycle": "motorbike, moped",
    "airplane": "plane, aeroplane, aircraft, jet",
    "boat": "ship, sailboat, yacht",
    "train": "tram",
    "traffic light": "traffic signal, stoplight",
    "fire hydrant": "hydrant",
    "bird": "seagull, gull, pigeon",
    "cat": "kitten",
    "dog": "puppy",
    "cat, dog": "pet",
    "horse": "pony",
    "sheep": "lamb",
    "cow": "cattle",
    "backpack": "rucksack",
    "umbrella": "parasol",
    "handbag": "purse",
    "suitcase": "luggage",
    "tie": "necktie",
    "skis": "ski",
    "tennis racket": "racket, racquet",
    "cup": "mug, coffee cup",
    "knife": "knives",
    "donut": "doughnut",
    "couch": "sofa",
    "potted plant": "houseplant",
    "tv": "television, monitor",
    "mouse": "mice, computer mouse",
    "remote": "remote control",
    "cell phone": "phone, cellphone, smartphone, mobile phone",
    "refrigerator": "fridge",
    "teddy bear": "teddy",
    "hair drier": "hair dryer",
}
CLASSES_BY_NAME = {name: frozenset([name]) for name in COCO_CLASSES} | {
    name: _split_names(classes) for classes, names in _SYNONYMS.items() for name in _split_names(names)
}
COLORS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "gray")
