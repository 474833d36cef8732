"""What follows from people's reviews of single images."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.app.database.tables import Review
from hilum.app.reviews.gallery import FlagFilter, flag_page
from hilum.app.reviews.requests import ReviewRequest, changes_for
from hilum.app.reviews.rulings import with_reviews
from hilum.app.reviews.tables import DECIDED_FILES, read_tables
from hilum.domain.errors import InputError
from hilum.domain.export import DISPUTED

IMAGES = f"""path,frame,dataset,status,reason,label,duplicate_group,keep,weight,image_id,dropped_by,attribute:view
'=a.png,0,d,usable,,ill,,true,1.5,a,,AP
b.png,0,d,usable,{DISPUTED},ill,1,true,0.0,b,,PA
c.png,0,d,usable,{DISPUTED},well,1,false,0.0,c,copy,PA
d.png,0,d,usable,,well,,false,0.0,d,inverted|turned,AP
e.png,,d,missing,,well,,false,0.0,,missing,
""".encode()
FLAGS = b"""path,frame,flag,check,score,detail,action,dataset
'=a.png,0,suspect_label,labels,1.2,,review,d
b.png,0,copies_disagree,labels,,,review,d
c.png,0,copies_disagree,labels,,,review,d
c.png,0,copy,duplicates,1.0,group 1,drop,d
d.png,0,inverted,content,,,drop,d
d.png,0,turned,content,,,drop,d
e.png,,missing,files,,,drop,d
"""


class Reviewing:
    def __init__(self, images=IMAGES, flags=FLAGS, reviews=()):
        self.tables, self.reviews = read_tables(images, flags), list(reviews)

    @property
    def now(self):
        return with_reviews(*self.tables, self.reviews)

    def rule(self, ruling, flag="", label=""):
        for change in changes_for(self.now, ReviewRequest(ruling=ruling, label=label, filter=FlagFilter(flag=flag))):
            self.reviews.append(Review(id=len(self.reviews) + 1, by="someone", **change._asdict()))
        return self

    def kept(self):
        return {
            image: (label, weight)
            for image, label, weight in self.now.images.filter("keep")["image", "label", "weight"].rows()
        }

    def page(self, start=0, size=100, **wanted):
        return flag_page(self.now, FlagFilter(**wanted), start, size, site="s", name="n", job_id="j")


def test_an_image_comes_back_only_when_no_flag_drops_it():
    reviewing = Reviewing().rule("overrule", "turned")
    assert "d" not in reviewing.kept()
    assert reviewing.rule("overrule", "inverted").kept()["d"] == ("well", "1.0")


def test_a_new_label_settles_a_dispute_and_overruling_cannot():
    for flag, reason in (("copies_disagree", "relabel them"), ("missing", "ask for it again")):
        with pytest.raises(InputError, match=reason):
            Reviewing().rule("overrule", flag)
    assert Reviewing().rule("overrule", "copy").kept()["c"] == ("well", "0.0")
    reviewing = Reviewing().rule("relabel", "copy", "well")
    assert (reviewing.kept()["b"], reviewing.page().tally.open) == (("well", "1.0"), 1)


def test_relabelling_takes_the_place_of_leaving_out():
    reviewing = Reviewing().rule("confirm", "suspect_label")
    assert "a" not in reviewing.kept()
    assert reviewing.rule("relabel", "suspect_label", "well").kept()["a"] == ("well", "1.5")


def test_a_wrong_label_stays_out_in_a_new_version_until_the_sender_corrects_it():
    reviews = Reviewing().rule("confirm", "suspect_label").reviews
    unflagged = FLAGS.replace(b"'=a.png,0,suspect_label,labels,1.2,,review,d\n", b"")
    assert "a" not in Reviewing(IMAGES, unflagged, reviews).kept()
    assert "a" in Reviewing(IMAGES.replace(b"usable,,ill", b"usable,,well"), unflagged, reviews).kept()


def test_a_new_label_stays_in_view_in_a_new_version_and_makes_no_class_of_its_own():
    reviews = Reviewing().rule("relabel", "suspect_label", "well").reviews
    unflagged = FLAGS.replace(b"'=a.png,0,suspect_label,labels,1.2,,review,d\n", b"")
    for images, expected in ((IMAGES, ("well", "relabelled")), (IMAGES.replace(b"well", b"normal"), ("ill", None))):
        (shown,) = Reviewing(images, unflagged, reviews).page(flag="suspect_label").flags
        assert (shown.label, shown.ruling) == expected


def test_with_several_findings_a_new_label_changes_their_columns():
    images = b"""path,frame,dataset,status,reason,label,duplicate_group,keep,weight,image_id,dropped_by,\
finding:A,finding:B,finding:C
a.png,0,d,usable,,A,,true,1.0,a,,1,0,
b.png,0,d,usable,,B|C,,true,1.0,b,,0,1,1
c.png,0,d,usable,,No Finding,,true,1.0,c,,0,0,0
"""
    reviewing = Reviewing(
        images, b"path,frame,flag,check,score,detail,action,dataset\na.png,0,suspect_label,labels,,,review,d"
    )
    assert reviewing.rule("relabel", label="B").now.images.select("^finding:.*$").row(0) == ("0", "1", None)
    with pytest.raises(InputError, match="normal and have a finding"):
        reviewing.rule("relabel", label="A|No Finding")


def test_the_gallery_filters_and_no_review_makes_a_page_skip_a_flag():
    reviewing = Reviewing()
    assert [flag.path for flag in reviewing.page(label="ill", attribute="view=AP").flags] == ["=a.png"]
    first = reviewing.page(size=2, ruling="open")
    second = reviewing.rule("confirm", "copies_disagree").page(int(first.next_page_token), ruling="open")
    assert [flag.flag for flag in second.flags] == ["suspect_label", "copy", "inverted", "missing", "turned"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["confirm", "overrule", "relabel"]),
            st.sampled_from(["", "copy", "turned", "suspect_label"]),
        )
    )
)
def test_undoing_everything_gives_the_audits_own_table_back(rulings):
    reviewing = Reviewing()
    for ruling, flag in rulings[:5]:
        now = reviewing.rule(ruling, flag, "ill").now
        dropped = now.flags.filter(action="drop")["row"].to_list()
        assert now.images.filter(~pl.col("keep"))["row"].to_list() == sorted(set(dropped))
    assert DECIDED_FILES["images.csv"](reviewing.rule("undo").rule("undo").now, IMAGES) == IMAGES
