"""What the words of a column's name say about its values. They settle only what the values leave open."""

import re
from functools import lru_cache

_PERSON = (
    "patient|pat|pt|subject|subj|participant|person|individual|respondent|user|customer|cust|client|member|"
    "student|pupil|child|employee|donor|household|account|applicant|borrower"
)
_PERSONS_KEY = re.compile(
    rf"\b({_PERSON}) ?(id|uid|uuid|guid|nbr|no|nr|num|number|key|code)$|^id ({_PERSON})$"
)
_CODE = re.compile(r"\b((zip|post|postal|area|bar)?code|zip ?5?|postal|plz|cep|fips|sku|naics|mcc)( \d)?$")
# As in lines of code, and income by zip.
_MEASURE = re.compile(r"\b(of|per|by|in|n|num|number|count|total|mean|avg|median|sum|lines|has|is)\b")
_TIME = re.compile(
    r"\b(t|(time ?)?step|time|day|week|month|quarter|year|hour|minute|second|period|cycle|epoch|age|"
    r"woche|monat|jahr|jour|semaine|mois|année|d[ií]a|semana|mes|año)s?\b"
)
_UNITS = (
    "day|week|wk|month|quarter|qtr|year|yr|season|period|wave|round|cycle|epoch|hour|minute|second|"
    "tag|woche|monat|jahr|jour|semaine|mois|année|d[ií]a|semana|mes|año"
)
_NOW = "(date ?)?time( ?stamp| ?step)?|date|ts|ds|t|step|datum|zeit|fecha|elapsed( \\w+)?|\\w+ at"
_QUALIFIER = "fiscal|calendar|financial|survey|reporting|report|unix|iso|sale|sales|order|obs|observation"
_PERIOD = re.compile(rf"(({_QUALIFIER}) )?({_UNITS}|{_NOW})( (no|nr|num|number|index|idx|id|sold|s|ms|utc))?")
_DATE = re.compile(r"\b(date|dt|dob|datum|fecha|day|month|period|timestamp)\b|date$|yyyymm|yearmonth")
_BIRTH = re.compile(r"birth|\b(dob|born|bday|bdate)\b|geburt|naissance|nacimiento|nascita|nascimento")
_DEADLINE = re.compile(r"expir|maturit|deadline|renew|\b(due|until)\b")


@lru_cache(maxsize=16)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def names_a_person(name: str) -> bool:
    """Whether this is a key of people, as patient_id and CustomerNo are."""
    return bool(_PERSONS_KEY.search(_words(name)))


def names_a_code(name: str) -> bool:
    return bool(_CODE.search(_words(name))) and not names_a_measure(name)


def names_a_measure(name: str) -> bool:
    return bool(_MEASURE.search(_words(name)))


def names_a_time(name: str) -> bool:
    return bool(_TIME.search(_words(name)))


def names_a_period(name: str) -> bool:
    """Whether the whole name is a step of time, as week_no is, and hours_per_week and year_built are not."""
    return bool(_PERIOD.fullmatch(_words(name)))


def names_a_date(name: str) -> bool:
    return bool(_DATE.search(_words(name)))


def names_a_birth(name: str) -> bool:
    return bool(_BIRTH.search(_words(name)))


def names_a_deadline(name: str) -> bool:
    return bool(_DEADLINE.search(_words(name)))
