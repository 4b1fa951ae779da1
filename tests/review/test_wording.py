from archivesift.review.wording import get_language_names


def test_stored_language_codes_have_short_display_names():
    expected = {"en": "English", "el": "Greek", "he": "Hebrew", "ms": "Malay", "bh": "Bihari", "qq": "qq"}
    assert get_language_names(expected) == expected
