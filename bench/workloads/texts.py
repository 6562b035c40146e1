"""English text on which the accuracy of language models is measured. It is model-written."""

from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download

from bench import Arrays

SENTENCES = [
    "Thanks!",
    "Where is the nearest pharmacy?",
    "The ferry leaves at half past six, unless the wind picks up.",
    "She planted beans along the fence and forgot about them until August.",
    "How do I reset my password if I no longer have the phone that I registered with?",
    "Interest rates rose for the third time this year, and housing starts fell by 4.2 percent.",
    "Add the flour a spoonful at a time, stirring until the sauce coats the back of the spoon.",
    "The defendant, who had no previous convictions, was ordered to pay 1,200 euros in costs.",
    "A hash table trades memory for time: lookups take a constant number of steps on average.",
    "I waited forty minutes for a cold pizza, and nobody even said sorry.",
    "Glaciers carve wide valleys with flat floors, whereas rivers cut narrow ones.",
    "Take one tablet twice a day with food. Do not drive if you feel dizzy.",
    "The goalkeeper saved two penalties, but her team still lost in extra time.",
    "cheap flights lisbon to oslo march",
    "In the second movement the cellos take up the theme, slowly, as if they had just woken.",
    "Error 504: the gateway timed out while it was waiting for the upstream server.",
    "My grandfather mended clocks, and his house was never quiet, least of all at noon.",
    "Please find attached the revised contract; the changes are in sections 3 and 7.",
    "Bees tell each other where the flowers are by dancing in the dark of the hive.",
    "Is it going to rain tomorrow?",
    "The museum's new wing was finished two years late. Critics admired the staircase and little"
    " else, but the public came in such numbers that tickets now have to be booked weeks ahead.",
    "When a cell divides, each strand of its DNA serves as the pattern for a new one. Mistakes are"
    " rare, and most of them are repaired before the division is complete.",
    "We left the car at the end of the track and walked up through the pines. By the time we"
    " reached the lake the sun had gone, so we put up the tent by the light of a phone.",
    "The committee heard from residents, shop owners and the bus company. It recommends closing the"
    " street to cars on weekends for one year, and counting visitors before and after.",
]


def tokenized(repository: str, texts: Sequence[str]) -> list[Arrays]:
    """An encoder's inputs for each text, in batches of one."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    batches = (np.array([tokenizer.encode(text).ids], np.int64) for text in texts)
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in batches
    ]
