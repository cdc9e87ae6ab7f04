"""Every tuned number of alignment and of the video path that is not a setting, with where it comes from.

`python -m benchmarks.thresholds NAME` measures again what is marked [NAME]. The rest follow from a promise or a cost.
"""

# Alignment, for every source [tilt]
ROLL_FOLLOWED, THREE_QUARTER_LEAN_DEG = (0.36, 0.21), 2.3
"""The share of a head's roll that YuNet's landmarks follow, frontal and in profile, and their lean when it is level."""
PROFILE_PULL = (45, 70), (0, 0.3)
"""A profile's landmarks say little about its roll, so between these yaws it is drawn towards the picture's axes."""
LEVEL_DEG = 4
"""A step this short is the last: the share differs from face to face by a third, which is then less than the noise."""
SURELY_UPRIGHT, TURNED_CONFIDENCE, WORTH_LEVELLING, TURNED_MARGIN = 0.91, 0.85, 0.8, 0.02
"""YuNet scores a clear face 0.93 upright, up to 0.90 upside down, and about 0.5 on its side."""

# Plan
SURVEY_GAP_S, SURVEY_STEP_S = 4.99, 4.8
"""Nobody on screen for 5 s is missed. Between keyframes, a frame may come later than asked by one predicted frame."""
SHORTEST_GOP_S = 2
"""Shorter GOPs are planned together, as surveying each would cost nearly as much as decoding it."""
WORTH_A_SURVEY = 0.85
"""Of a video's length: the most that a survey and one person's seconds may add up to."""
SPARE_SECONDS, CUT_LOSS_S = 1.15, 0.5
"""Decoded for each second wanted, as filters and copies take a tenth, and the end of a shot gives nothing."""
OWN_SHARE = 0.25
"""Of a person's seconds, those chosen for them alone. GOPs chosen for others may all show them from one side."""
CUT_PACKET_OF_KEYFRAME, CUT_PACKET_OF_RECENT = 0.25, 3
"""A packet this large beside its keyframe, and beside those just before it, starts a shot. [packets]"""

# Shots
BLANK_CONTRAST = 4
"""Standard deviation, of 255, below which a frame shows only compression noise."""
CUT_OVER_MOTION = 1.5
"""A cut's content score is this many times that of the calmer step beside it. [cuts]"""
FLASH_S, FLASH_GAIN = 0.45, 1.15
"""A flash is over within two sampled frames, and brightens a head by this much."""
SHORTEST_SHOT_S = 0.3
"""Cuts closer than this are one transition."""

# Detect
SEARCH_EVERY_S, THOROUGH_EVERY_S, THOROUGH_AFTER_CUT_S = 0.9, 1.9, 0.3
"""Between searches for newcomers. A thorough one costs as much as following a face for two seconds."""
THOROUGH_SIDE_PX = 384
"""The least size of a thorough search. Dim faces are missed in a smaller copy even when they are large enough."""
UNCHANGED, UNCHANGED_FOR_S = 0.5, 0.5
"""A face whose pixels differ by less than this share of their contrast has moved by under a tenth of its size."""
ROUGH_SIZE = 0.85
"""Of `min_face_px`: a box of the coarse search may be this much too small."""
WEAK_CONFIDENCE, CANDIDATE_CONFIDENCE = 0.8, 0.55
"""Of `min_confidence`, for a face that is followed and for a search. A dim face scores 0.45 small and 0.85 refined."""

# Track. NCC is the normalised cross-correlation of two heads. [ncc]
REGION_OVERLAP = 0.75
"""A box that overlaps the last by this much differs only by the detector's jitter."""
JUMP_NCC, STEADY_NCC = 0.45, 0.58
"""99% of strangers stay under the first in LFW, and under the second before one backdrop, in ORL."""
FAMILIAR_NCC, SAME_HEAD_NCC = 0.75, 0.8
"""No stranger there reaches 0.65: from the first a head is not embedded again, and the second ends the matching."""
FROZEN_NCC = 0.95
"""Five real steps in six stay under this, and a repeated picture hardly ever."""

# Blends [blends]
NEIGHBOUR_S, BLEND_REACH_S = 0.35, 0.3
"""A head is compared with those this far before and after it, and frames this near to a blend are dropped too."""
CHANGED_LEVELS, BLEND_CHANGED_SHARE = 10, 0.4
"""A pixel has changed when it differs by more than noise, and a blend changes at least this share of them."""
BLEND_SCORE, BLEND_WEIGHTS = 1.13, (0.95, 0.35)
"""A linear classifier, fitted to real footage and dissolves made of it."""

# Photographs [motion]
MOTION_LAG_S, FADE_GAIN = 1.5, 0.15
"""The frames of a pair are at most this far apart in time, and in the logarithm of their brightness."""
RIGID_PX, CHANGE_PER_SQUARE_PX = 0.3, 0.7
"""A live face changes by 0.05 to 0.4 for each square pixel that it bends. A caption or a fade gives 0.8 and more."""
NOISE_CHANGE = 0.002
"""Compression alone changes a picture by less than this."""
PLAIN_MOTION, SETTLED_MOTION = 3, 10
"""Times `min_motion`: two pairs at the first make a face live, and at the second no more are measured."""

# Select
LEAST_SPACING = 0.35
"""Of `sample_every_s`, between two samples, so that neighbouring frames are not both taken."""
NEW_VIEW_DEG = 25
"""A head that has turned this far is embedded again, however smoothly it was followed."""
CAPTION_DETAIL = 1.8
"""The busiest band of a face has about this many times its median detail. A caption has twice as much or more."""

# Non-faces [quality]
SURE_CONFIDENCE, CONFIDENCE_RANGE = 1 / 3, 0.24
"""A third of the way from `min_confidence` to 1 is 0.8. Hands and patterns score about that, and faces 0.12 more."""
QUALITY_RANGE, RECOGNISABLE, COMPARABLE = (0.38, 0.8), 0.52, 0.65
"""The embedder's quality is 0.3 to 0.5 for what is no face, about 0.55 for a dim one, and 0.7 for a profile."""
PHOTO_SURE_CONFIDENCE, PHOTO_CLEAR_CONFIDENCE = 0.5, 0.88
"""Half of the way from `photos.min_confidence` to 1 is 0.8 too. Animals and cartoons stay under the second figure."""
WELL_LIT, MOSTLY_SHOWN = 0.2, 0.7
"""A photo's face with less exposure, or with less of its crop in the picture, scores as they do, and is not judged."""

# Identify. Cosines are SFace's, and are rescaled for another embedder. [identity]
PROFILE_DEG, PROFILE_VIEW = (30, 60), 0.5
"""Between these yaws a face goes from frontal to profile, and past this share of the way it counts as one."""
FRONTAL_PAIR, MIXED_PAIR, PROFILE_PAIR = (0.465, 0.01), (0.46, 0.09), (0.64, 0.1)
"""The cosine that one person needs, and how far context moves it. One stranger in 1,000 reaches 0.42, 0.39, 0.58."""
CLOTHES_COSINE, CAMERA_COSINE, CAMERA_WEIGHT = (0.45, 0.9), (0.7, 0.9), 0.25
"""From other clothes to the same, from another camera angle to the same, and the angle's share of the context."""

# Margins over that cosine: what each decision stands to lose sets how much it asks.
UNBROKEN_MARGIN, AFTER_JUMP_MARGIN = -0.2, -0.05
"""A track that changes smoothly is split only if it is plainly someone else. After a jump it must be alike."""
VIEW_MARGIN, QUOTA_MARGIN = 0.05, -0.1
"""In a plan, taking two people for one view may miss one, and for one quota only gives them fewer samples."""
RIVAL_MARGIN = 0.08
"""A tracklet must be this much more like one person than like another who was beside them."""
REFLECTION_MARGIN = 0.15
"""Two faces on screen together that are this alike are a person and their reflection."""
UNPLACED_MARGIN = -0.15
"""A label that comes this near to a larger one may be the same person."""
