"""Rebuild the word list that SpLiCE uses as its concept vocabulary.

Usage: python3 scripts/make_words.py TOKENIZER_JSON

Takes OpenAI CLIP's tokenizer.json and needs Debian's `scowl` and `wordnet-base` packages.
"""

import argparse
import json
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

SCOWL = Path("/usr/share/dict/scowl")
WORDNET = Path("/usr/share/wordnet")
OUTPUT = Path(__file__).resolve().parents[1] / "crates/sae-concepts/data/words.txt"
SIZE = 10_000
# Larger SCOWL sizes add obscure words, which as tokens are mostly fragments and names.
SCOWL_SIZE = 60
# WordNet 3.0's usage domains disparagement, ethnic slur and obscenity.
OFFENSIVE = re.compile(r";u (06717170|06718862|07124340) n")
# WordNet's lexicographer files for animal, artifact, body, food, location, object, plant, shape and substance.
CONCRETE = {5, 6, 8, 13, 15, 17, 20, 25, 27}
# Nouns of attribute, cognition, communication, feeling, motive, possession, quantity, relation, state and time,
# and verbs of cognition, communication, emotion, possession, social life and state: a photo rarely shows them.
ABSTRACT = {7, 9, 10, 12, 16, 21, 23, 24, 26, 28, 31, 32, 37, 40, 41, 42}
# Everyday words that the rules misread or that WordNet 3.0 lacks as common nouns.
KEPT = """
biker chihuahua dumpster emoji glasses hoodie jeans liver modest outdoors pants poolside quinoa riverfront
screenshot selfie shorts smartphone superhero taco terracotta tights townhouse triathlon whiteboard woods
"""
# WordNet lists these as nouns, adjectives or verbs.
FUNCTION_WORDS = """
able about above after ago all another any are away behind being both can despite done down each eight enough even
every except few five four further get going have here inside just least less like many may might minus more most
much must near neither next nine nobody none nothing now off one only opposite other out outside over own past plus
same self seven several six some somebody someone still such ten then there thou three through thus till together
two under unlike very well whatever while whole why will yes yon
"""
# In a dictionary, but as tokens mostly word endings, names or chat.
NOISE = """
aah ado ague ail amide amine ante anti arum awn bailey bally bap bate beaut berg bey billy biz bob bobby bock bod
bodied brae bur burg burgh bye carter cay chi choc chuffed coco con cony cox cred dale dickens din ding doh don dun
eared eland ell eta eyed fab fay fey fib fore gad gaga gal gangsta gar gee gens gent graham gram gran haj hap harry
hart haw hep hew hie hurrah ides info ire ism jenny john kayo ken khan kip lac lade lam lea lee logy lop lulu mac
mack mar maria mater mates maw meg mew mil mite moil molly mot nay nelson nous obi ooh pally pap pas pent peter phi
pic pix pol pom pro quin rand rani ream rial rick riff rill rime rive sally semi sens sett shay shiv sic sine sis
sol sot sou stria sty sub sup tam tat tau thane thole tic timothy tine ting tog tor tosh tout trad trey trump tum
tun tut vac veronica vie wain wally wan wee wen wold wort wow yang yap yea yin yon zed zing zinger
"""
# Slurs, obscenities and sexual terms that WordNet's usage domains miss, and labels not to guess from a photo.
UNSUITABLE = """
anus arse ass banger bisexual bum butt cleavage colored coloured condom coon crappy damn damned dick dong dork
douche dumb erotic erotica escort fanny fart freaky gay genital git goddamn gypsy hell hoe homo homosexual
homosexuality hooker horny hump idiot jerk kinky lesbian lingerie lunatic lust midget mistress moron naked naughty
negro nipple nude oriental pecker pee piss pissed playboy ponce psycho randy rape raped rapist redneck retarded
savage scum seductive sensual sex sexual sexuality sexy sperm stripper stupid thong thug tit toff topless tramp
transgender virgin whore
"""


class Sense(NamedTuple):
    pos: str
    topic: int
    offensive: bool


def whole_words(tokenizer: Path) -> list[str]:
    """Words of three or more letters that encode to their own word-final token, in merge order."""
    merges = json.loads(tokenizer.read_text(encoding="utf-8"))["model"]["merges"]
    rank = {tuple(m.split() if isinstance(m, str) else m): i for i, m in enumerate(merges)}
    words = []
    for token in dict.fromkeys(map("".join, rank)):
        if match := re.fullmatch(r"([a-z]{2,})([a-z]</w>)", token):
            parts = [*match[1], match[2]]
            while steps := [(rank[pair], i) for i, pair in enumerate(pairwise(parts)) if pair in rank]:
                i = min(steps)[1]
                parts[i : i + 2] = [parts[i] + parts[i + 1]]
            if parts == [token]:
                words.append(token.removesuffix("</w>"))
    return words


def spellings() -> set[str]:
    """SCOWL's common words, which leave out names and abbreviations."""
    paths = [p for kind in ("english", "american", "british", "variant_1") for p in SCOWL.glob(f"{kind}-words.*")]
    return {w for p in paths if int(p.suffix[1:]) <= SCOWL_SIZE for w in p.read_text(encoding="utf-8").split()}


def rows(name: str) -> list[list[str]]:
    lines = (WORDNET / name).read_text(encoding="utf-8").splitlines()
    return [line.partition("|")[0].split() for line in lines if not line.startswith(" ")]


def word_senses() -> dict[str, list[list[Sense]]]:
    """Each word's senses, grouped by part of speech, most common first, names left out."""
    senses = defaultdict(list)
    for pos in ("noun", "adj", "verb"):
        synsets = {row[0]: row for row in rows(f"data.{pos}")}
        for word, _, count, *rest in rows(f"index.{pos}"):
            group = [
                Sense(pos, int(row[1]), bool(OFFENSIVE.search(" ".join(row))))
                for row in (synsets[offset] for offset in rest[-int(count) :])
                if word in (lemma.partition("(")[0] for lemma in row[4 : 4 + 2 * int(row[3], 16) : 2])
            ]
            if group:
                senses[word].append(group)
    return dict(senses)


def stems(word: str, *suffixes: str) -> set[str]:
    """What `word` could be a regular inflection of."""
    cuts = {word.removesuffix(s) for s in suffixes if word.endswith(s)}
    undoubled = {c[:-1] for c in cuts if len(c) > 2 and c[-1] == c[-2]}
    return cuts | undoubled | {c + "e" for c in cuts} | {c[:-1] + "y" for c in cuts if c.endswith("i")}


def select(tokens: list[str]) -> list[str]:
    senses, known = word_senses(), spellings()
    excluded = set(f"{FUNCTION_WORDS} {NOISE} {UNSUITABLE}".split())
    usable = [w for w in tokens if w in known and w in senses and w not in excluded]
    main = {w: {group[0].pos: group[0] for group in groups} for w, groups in senses.items()}
    nouns, adjectives = ({w for w in usable if pos in main[w]} for pos in ("noun", "adj"))
    kept = set(KEPT.split())
    irregular = {form: base for pos in ("noun", "adj", "verb") for form, base, *_ in rows(f"{pos}.exc") if form != base}
    bases = set(usable)

    def concrete(word: str) -> bool:
        return any(s.topic in CONCRETE for group in senses.get(word, []) for s in group)

    def twin(word: str) -> bool:
        # Participles such as "woven" and "swimming" name textures and actions, so they are left to `cut_order`.
        if irregular.get(word) in bases and not word.endswith(("ed", "ing", "en")) and not concrete(word):
            return True
        singular = word.removesuffix("s") if word.endswith("s") else re.sub("men$", "man", word)
        plural = singular != word and singular in nouns and not word.endswith(("ss", "ics"))
        return plural or ("adj" in main[word] and bool(stems(word, "er", "est") & adjectives))

    def cut_order(word: str) -> int:
        """Higher goes sooner: abstract verbs and their participles, then abstract nouns."""
        if concrete(word) or ("noun" in main[word] and main[word]["noun"].topic not in ABSTRACT):
            return 0
        if any(map(concrete, stems(word, "ed"))):
            return 0
        verbs = [main[v]["verb"] for v in stems(word, "ed", "ing") if "verb" in main.get(v, {})]
        if verbs or list(main[word]) == ["verb"]:
            return 2 * all(s.topic in ABSTRACT for s in verbs or main[word].values())
        return int(all(s.topic in ABSTRACT for s in main[word].values()))

    words = {w for w in usable if not twin(w) and not any(s.offensive for s in main[w].values())} | kept
    ordered = [w for w in tokens if w in words]
    # The sort is stable, so the rarest words of a group are the ones cut.
    chosen = set(sorted(ordered, key=lambda w: 0 if w in kept else cut_order(w))[:SIZE])
    return [w for w in ordered if w in chosen]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Rebuild SpLiCE's word list.")
    parser.add_argument("tokenizer", type=Path, help="OpenAI CLIP's tokenizer.json")
    result = select(whole_words(parser.parse_args().tokenizer))
    if len(result) < SIZE:
        parser.error(f"only {len(result)} words found: check that scowl is installed and the tokenizer is CLIP's")
    OUTPUT.write_text("\n".join(result) + "\n", encoding="ascii")
