from facemill.review.report import write_report
from tests.export.support import mixed_dataset, run_export
from tests.s3 import bucket, s3_server  # noqa: F401


def test_a_dataset_in_a_bucket_exports_and_reports_as_a_folder_does(mixed, bucket, tmp_path):  # noqa: F811
    remote = mixed_dataset(f"{bucket}/faces")
    for name, dataset in (("local", mixed), ("remote", remote)):
        run_export(dataset, tmp_path / name)
    for path in ("data/test-00000-of-00001.tar", "pairs/pairs.txt", "ATTRIBUTION.csv"):
        assert (tmp_path / "remote" / path).read_bytes() == (tmp_path / "local" / path).read_bytes()
    write_report(remote.snapshot(), tmp_path / "report.html", faces=True)
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
