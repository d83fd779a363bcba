"""Creating and dropping the extension."""

import re


def test_version_names_the_release_and_the_build(db):
    release = db.value("SELECT extversion FROM pg_extension WHERE extname = 'laser'")
    assert re.fullmatch(rf"laser {release} \(build \S+\)", db.value("SELECT laser.version()"))


def test_drop_extension_leaves_no_objects(db):
    db.execute("DROP EXTENSION laser")
    assert db.rows("SELECT FROM pg_namespace WHERE nspname = 'laser'") == []
    assert db.rows("SELECT FROM pg_am WHERE amname = 'laser'") == []
