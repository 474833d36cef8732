"""Tells text that is known to name nobody from text that may.

No list of names could be complete, so this is a list of what is safe: the words of chest imaging and of its
datasets. Words that are mostly names, such as colours, are left out of it.
"""

import re
import unicodedata

_FINDINGS = """
    abnormal abnormality abscess acute adenocarcinoma airspace alveolar aorta aortic apical ards aspiration asthma
    atelectasis atypical bacteria bacterial benign bilateral bronchiectasis bronchiolitis bronchitis bulla
    calcification cancer cap carcinoma cardiac cardiomediastinum cardiomegaly catheter cavitation cavity cell chest
    chronic congestion consolidation copd corona coronavirus cov covid cyst device devices disease diseased drain
    edema effusion embolism emphysema enlarged enlargement failure fibrosis finding findings flu fracture fungal ggo
    glass granuloma ground healthy heart hernia ild ill indeterminate infected infection infiltrate infiltration
    influenza interstitial latent legionella lesion lipoid lobar lobe lung lungs malignant mass mediastinal
    mediastinum mers metastasis mild moderate mycoplasma ncp nodular nodule nodules normal normals nsclc oedema
    opacities opacity pacemaker pathological pathology pleura pleural pulmonary sarcoidosis sars sclc scoliosis severe
    sick silicosis squamous streptococcus support tb thickening thorax tube tumor tumour typical viral virus well
    anormal auffaellig gesund krank lunge malade poumon pulmon sain sano unauffaellig
"""
_GROUPS = """
    absent and appearance case cases class control controls false grade group has high label labels large left low
    medium neg negative negatives no non none not of or other others pos positive positives present right small
    stage suspected true type uncertain unknown with without yes
    patient patients adult adults child children female infant male man men neonatal paediatric pediatric woman women
    alive dead deceased died survived current former never smoker
    more over rare recorded to under values
"""
_ACQUISITION = """
    ap axial bedside contrast coronal cr ct cxr decubitus dr dx erect fixed frontal lat lateral ll mobile monochrome
    pa portable prone rgb rl sagittal semi standing supine upright xr xray ray
    bmp dcm dicom gif jpeg jpg nifti png tiff webp
    batch center centre clinic cohort department detector ed emergency er hospital icu inpatient machine model new old
    outpatient protocol room scanner site source station unit vendor ward central east north south west
    agfa canon carestream company corporation electric fuji fujifilm ge general gevaert health healthcare healthineers
    hitachi hologic imaging inc kodak konica medical minolta neusoft philips samsung shimadzu siemens swissray systems
    toshiba united
"""
_FILES = """
    all annotations chexpert classes coco csv data dataset dev entry eval external files fold gz holdout image images
    internal json jsonl meta metadata mimic nih parquet part raw rsna set split table test testing train training
    trainval tsv txt val valid validation xlsx zip
"""
_WORDS = frozenset(f"{_FINDINGS} {_GROUPS} {_ACQUISITION} {_FILES}".split())
_ALSO_NAMES = {
    "case", "child", "east", "ed", "flu", "glass", "ground", "low", "man", "mass", "mild", "new", "north", "old",
    "philips", "ray", "sain", "sano", "siemens", "small", "south", "ward", "well", "west",
}  # fmt: skip
"""Safe alone or beside another listed word, but 'Ray Philips' and 'J Ward' are not."""
_STEMS = re.compile(r"(non|broncho)?(pneum|neumon|tuber[ck]ul|covid)[a-z]*|n?cov")
_YEAR = re.compile(r"(19|20)\d\d")
_LONGEST_NUMBER = 3
_MOST_NUMBERS = 4
"""Enough for '0.14 to 0.17', and too few digits for a record number."""
_DATE = re.compile(r"\d+([-/. ])\d+\1\d+")


def _words(text: str) -> list[str]:
    """Also those of 'NoFinding'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text).replace("CoV", "cov"))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def is_listed(word: str) -> bool:
    return word in _WORDS or bool(_STEMS.fullmatch(word))


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.isascii()


def is_known_safe(text: str) -> bool:
    """Holds only listed words, a year or short numbers, and at most one lone letter: two could be initials."""
    words = _words(text)
    if len(words) > 1 and words != ["x", "ray"] and all(word in _ALSO_NAMES or _is_letter(word) for word in words):
        return False
    unlisted = [word for word in words if not is_listed(word)]
    if len(unlisted) > 1 or not all(map(_is_letter, unlisted)):
        return False
    numbers = re.findall(r"\d+", text)
    if len(numbers) > _MOST_NUMBERS or _DATE.search(text):
        return False
    return all(len(number) <= _LONGEST_NUMBER or _YEAR.fullmatch(number) for number in numbers)


def looks_like_full_name(text: str) -> bool:
    """As 'jane roe', 'Roe-Jane', 'JaneRoe', 'j_roe' and 'ROE^JANE' do."""
    words = _words(text)
    return "^" in text or (len(words) > 1 and not any(map(is_listed, words)) and not is_known_safe(text))


def look_like_people(names: list[str], *, fewest_surnames: int) -> bool:
    """Mostly full names; or several, without one familiar word among them."""
    if sum(map(looks_like_full_name, names)) > len(names) / 2:
        return True
    familiar = any(is_known_safe(name) or any(map(is_listed, _words(name))) for name in names)
    return len(names) >= fewest_surnames and not familiar
