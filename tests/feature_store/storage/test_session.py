import pytest

from feature_store.errors import SetupError
from feature_store.settings import SparkSettings
from feature_store.storage.session import require_java
from feature_store.storage.spark_conf import build_delta_conf, build_spark_environment


def test_missing_java_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(SetupError, match=r"there is none in JAVA_HOME.*Install Java 25"):
        require_java()


@pytest.mark.parametrize(("version", "major_version"), [("1.8.0_292", 8), ("21.0.4", 21)])
def test_old_java_says_what_to_install(tmp_path, monkeypatch, version, major_version):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2")
    java.chmod(0o755)
    with pytest.raises(SetupError, match=rf"is Java {major_version}\. Install Java 25"):
        require_java()


def test_repository_reaches_both_the_properties_and_the_environment():
    mirror = "https://maven.example/repository"
    settings = SparkSettings(repository=mirror)
    assert build_delta_conf(settings, on_s3=False)["spark.jars.repositories"] == mirror
    assert build_spark_environment(settings) == {"DEFAULT_ARTIFACT_REPOSITORY": mirror}
    assert "spark.jars.repositories" not in build_delta_conf(SparkSettings(), on_s3=False)
    assert build_spark_environment(SparkSettings()) == {}
