"""Build a dataset from videos, choose the frontal faces, and save a contact sheet of them.

python build_and_query.py VIDEOS DATASET
"""

import sys

import facemill

videos, dataset = sys.argv[1:]

report = facemill.build(videos, dataset, licence="own footage", progress=True)
print(report.headline())
for problem in report.failures:
    print(f"Failed: {problem.origin}: {problem.reason}")

data = facemill.open(dataset)
frontal = "abs(yaw_deg) < 30 AND abs(pitch_deg) < 30"
table = data.samples(where=frontal)
print(f"{len(table)} frontal faces of {len(table['identity_id'].unique())} people")

for key in table["key"].to_pylist()[:3]:
    print(key, data.image(key).shape)
data.contact_sheet(where=frontal).save("frontal.jpg")
