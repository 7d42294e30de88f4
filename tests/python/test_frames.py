"""Pictures, frames and alerts."""

import json

import numpy
import pytest
import thimble
from PIL import Image
from scenes import fill, scene

SHORT = {"temperature": 0, "max_tokens": 8}
FLAGS = ["--temp", 0, "-n", 8]


def about(eyes, picture, **options):
    return eyes.chat().send("What?", images=[picture], **SHORT, **options)


def test_every_form_of_a_picture_gives_the_commands_reply(command, vision_path, eyes, tmp_path):
    image, file = scene(1), tmp_path / "a.png"
    image.save(file)
    run = ["run", vision_path, "--image", file, "-p", "What?", *FLAGS]
    theirs, array = command.json(*run), numpy.array(image)
    strided = numpy.asfortranarray(array[..., ::-1])[..., ::-1]
    for picture in (file, str(file), file.read_bytes(), image, array, strided):
        assert about(eyes, picture).tokens == theirs["tokens"]
    whole = about(eyes, image, tiles=False).prompt_tokens
    assert whole == command.json(*run, "--no-tiles")["prompt_tokens"] < theirs["prompt_tokens"]


@pytest.mark.parametrize("kind", ["L", "P", "1", "RGBA", "I;16", "turned"])
def test_pillow_shows_what_the_file_does(eyes, tmp_path, kind):
    image, file, exif = scene(2), tmp_path / "a.png", Image.Exif()
    if kind == "turned":
        exif[0x0112] = 6
    elif kind == "I;16":
        image = Image.fromarray(numpy.array(image.convert("L"), numpy.uint16) * 257)
    else:
        image = image.convert(kind)
    if kind == "RGBA":
        image.putalpha(image.getchannel("R").point(lambda level: 255 * (level > 160)))
    image.save(file, exif=exif)

    def seen(picture):
        video = eyes.watch()
        video.add(picture)
        return video.probability("Is it?")

    with Image.open(file) as opened:
        assert seen(opened) == seen(file) != seen(scene(3))
    if kind == "I;16":
        image.convert("I").save(tmp_path / "a.pgm")
        with Image.open(tmp_path / "a.pgm") as opened:
            assert seen(opened) == seen(file)


@pytest.mark.parametrize("mode", ["I", "F"])
def test_an_image_whose_white_is_unknown_is_refused(eyes, mode):
    with pytest.raises(thimble.UsageError, match=f"mode {mode} has no set range"):
        eyes.watch().add(scene(1).convert(mode))


@pytest.mark.parametrize(("question", "count"), [(5, 1), ("Is it?", 2.0)])
def test_an_alert_of_a_wrong_type_is_refused_and_spoils_no_frame(eyes, question, count):
    video = eyes.watch()
    with pytest.raises(TypeError, match=r"string|integer"):
        video.when(question, start_count=count)
    assert video.add(scene(1)).events == []


def test_a_picture_is_copied_at_the_call(eyes):
    array = numpy.array(scene(1))
    stream = eyes.chat().stream("What?", images=[array], **SHORT)
    array.resize(0, refcheck=False)
    assert stream.reply().tokens == about(eyes, scene(1)).tokens


def test_a_file_that_changes_under_a_prompt_ends_only_that_turn(eyes, tmp_path):
    files = sorted(fill(tmp_path, [1, 2]).iterdir())
    chat = eyes.chat(**SHORT)
    stream = chat.stream("What?", images=files)
    files[0].unlink()
    with pytest.raises(thimble.Error, match=r"1\.png"):
        stream.reply()
    assert chat.send("What?", images=[scene(1)]).tokens == about(eyes, scene(1)).tokens


@pytest.mark.parametrize(
    ("picture", "error", "words"),
    [
        (numpy.zeros((4, 4, 3)), thimble.UsageError, "float64"),
        (numpy.zeros((3, 8, 8), numpy.uint8), thimble.UsageError, r"\(3, 8, 8\)"),
        (numpy.zeros((0, 4, 3), numpy.uint8), thimble.Error, "0"),
        (numpy.zeros((1, 20000), numpy.uint8), thimble.Error, "20000"),
        (b"", thimble.Error, "empty"),
        ("absent.png", thimble.Error, "absent.png"),
        (None, TypeError, "NoneType"),
    ],
)
def test_a_bad_picture_is_refused(eyes, picture, error, words):
    for show in (eyes.watch().add, lambda picture: about(eyes, picture)):
        with pytest.raises(error, match=words):
            show(picture)


def test_frames_get_the_commands_answer_and_survive_a_save(command, vision_path, eyes, tmp_path):
    folder, file = fill(tmp_path / "frames", [1, 2, 3]), tmp_path / "video.ths"
    done = command("watch", vision_path, folder, "--ask", "What?", "--json", *FLAGS)
    [theirs] = [line for line in map(json.loads, done.stdout.splitlines()) if "answer" in line]

    video = eyes.watch()
    frames = [video.add(numpy.array(scene(seed))) for seed in (1, 2, 3)]
    assert [(one.number, one.timestamp_seconds) for one in frames] == [(0, 0), (1, 1), (2, 2)]
    eyes.chat().send("in between", **SHORT)
    assert video.ask("What?", **SHORT).tokens == theirs["tokens"]
    video.save(file)
    later = eyes.watch(file)
    assert later.ask("What?", **SHORT).tokens == theirs["tokens"]
    assert later.ask("What?", latest=True, schema=bool).parsed in (True, False)
    assert later.add(scene(4), seconds=7.5).timestamp_seconds == 7.5
    with pytest.raises(thimble.Error, match="holds frames"):
        eyes.chat().load(file)


def test_an_alert_starts_and_ends_with_its_probability(eyes):
    def judged(seed):
        video = eyes.watch()
        video.add(scene(seed))
        return video.probability("Is it?"), seed

    (low, calm), *_, (high, busy) = sorted(map(judged, range(6)))
    assert 0 < low < high < 1
    video, middle = eyes.watch(), (low + high) / 2
    alert = video.when("Is it?", threshold=middle, end_threshold=middle, start_count=1, end_count=2)
    frames = [video.add(scene(seed)) for seed in (calm, busy, busy, calm, calm)]
    events = [(event.event, event.frame) for frame in frames for event in frame.events]
    assert events == [("start", 1), ("end", 4)]
    assert frames[4].skipped
    assert not alert.active
    with pytest.raises(thimble.UsageError, match="threshold"):
        video.when("Is it?", threshold=2)


def test_a_question_that_loses_its_middle_is_noted(vision_path, caplog):
    for room, noted in [(512, False), (None, True)]:
        video = thimble.Model(vision_path, question_tokens=room).watch()
        video.add(scene(1))
        video.ask("x" * 400, **SHORT)
        assert ("raise question_tokens" in caplog.text) == noted


def test_frames_need_a_vision_model_and_a_question_needs_a_frame(model, eyes):
    with pytest.raises(thimble.Error, match="takes only text"):
        model.watch().add(scene(1))
    with pytest.raises(thimble.Error, match="frame"):
        eyes.watch().ask("What?")
