"""Drives the HTML report in headless Chromium."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

# Rank 0 runs 0F0 from 0 to 1, and rank 1 runs 1F0 from 1 to 2 and 1B0 from 2 to 4. The step ends at 15.
SMALL = "sim --schedule 1f1b --pp 2 --microbatches 4"
DEADLOCK = "0F0,0RECV_B0,0SEND_F0,0B0\n1RECV_F0,1F0,1B0,1SEND_B0\n"
GUTTER, MARGIN, FIRST_ROW = 120, 8, 38
BLUE, FAULT = [0x1F, 0x6F, 0xB8], [0xD1, 0x11, 0x4F]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def report(browser, tmp_path):
    """Opens the report of a command. No test may log anything, raise anything or fetch anything."""
    noise = []

    def opened(command, *more, **options):
        path = tmp_path / "report.html"
        words = ["build/pipevet", *command.split(), *more, "--html", path]
        assert subprocess.run(words, capture_output=True).returncode in (0, 1)
        page = browser.new_page(viewport={"width": 1200, "height": 900}, **options)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        settle(page)
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert noise == []


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def timeline(page):
    return page.locator(".scroller canvas").first


def spot(page, time, row, end=15):
    width = timeline(page).bounding_box()["width"]
    return {"x": GUTTER + time / end * (width - GUTTER - MARGIN), "y": FIRST_ROW + 36 * row - 12}


def pixels(page, function, argument):
    """Calls `function(data, width, argument)` on a copy of the timeline, which is read with no warning."""
    settle(page)
    script = f"""(canvas, argument) => {{
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        pen.drawImage(canvas, 0, 0);
        return ({function})(pen.getImageData(0, 0, canvas.width, canvas.height).data, canvas.width, argument);
    }}"""
    return timeline(page).evaluate(script, argument)


def pixel(page, at):
    read = "(data, width, {x, y}) => [0, 1, 2].map(part => data[4 * (y * width + Math.floor(x)) + part])"
    return pixels(page, read, at)


def count_pixels(page, rgb):
    count = "(d, _, rgb) => d.filter((_, i) => i % 4 === 0 && rgb.every((v, j) => d[i + j] === v)).length"
    return pixels(page, count, rgb)


def test_the_page_says_what_it_assumes(report):
    page = report(SMALL, "--cost", "F=1,B@last=2")
    expect(page.locator("#facts")).to_contain_text(f"pipevet {SMALL} --cost F=1,B@last=2 --html")
    expect(page.locator("#facts")).to_contain_text("torch-lazyCostsF = 1, B = 2, p2p = 0, B@last=2")
    expect(page.locator("h2")).to_have_text("takes 15, bubble 20.0%")
    expect(page.locator("details")).to_contain_text("rank 0: at most 2 activations")
    expect(page.locator("tr").nth(2)).to_have_text("rank 16.7%0.0%0.0%13.3%20.0%")


def test_zoom_and_pan(report):
    page = report(SMALL)
    shown = page.locator("#range")
    page.click("#zoom-in")
    expect(shown).to_have_text("3.75 to 11.25")
    box = timeline(page).bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 1100, box["y"] + 40, steps=4)
    page.mouse.up()
    expect(shown).to_have_text("0 to 7.5")
    assert pixel(page, spot(page, 1.8, 0, end=7.5)) == BLUE
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(shown).not_to_have_text("0 to 7.5")
    page.click("#fit")
    expect(shown).to_have_text("0 to 15")


def test_a_click_follows_a_microbatch_and_says_what_it_waited_for(report):
    page = report(SMALL)
    own, other = spot(page, 0.2, 0), spot(page, 1.8, 0)
    assert pixel(page, other) == BLUE
    timeline(page).hover(position=other)
    expect(page.locator("#tooltip")).to_contain_text("forward, stage 0, microbatch 1")
    timeline(page).click(position=spot(page, 5, 0))
    expect(page.locator("#details")).to_contain_text("0B0: backward, stage 0, microbatch 0; rank 0; 4 to 6")
    expect(page.locator("#details")).to_contain_text("It waited for1B0on rank 1, by 1SEND_")
    assert pixel(page, own) == BLUE
    assert pixel(page, other) != BLUE
    page.click("#details button")
    expect(page.locator("#details")).to_contain_text("1B0: backward")


def test_the_keyboard_does_it_all(report):
    page = report(SMALL)
    while not timeline(page).evaluate("canvas => canvas === document.activeElement"):
        page.keyboard.press("Tab")
    for key, chosen in [("ArrowRight", "0F0"), ("ArrowRight", "0F1"), ("ArrowDown", "1F0"), ("w", "0F0")]:
        page.keyboard.press(key)
        expect(page.locator("#details b")).to_have_text(chosen)
    height = timeline(page).bounding_box()["height"]
    for key in ["s", "Escape", "+"]:
        page.keyboard.press(key)
    expect(page.locator("#range")).to_have_text("3.75 to 11.25")
    assert timeline(page).bounding_box()["height"] > height


def test_the_critical_path_stands_out(report):
    page = report(SMALL)
    page.click("#critical")
    assert pixel(page, spot(page, 0.2, 0)) == BLUE
    assert pixel(page, spot(page, 1.8, 0)) != BLUE


def test_a_deadlock_is_drawn_up_to_its_cycle(report, tmp_path):
    (tmp_path / "hang.csv").write_text(DEADLOCK)
    page = report("check", tmp_path / "hang.csv")
    expect(page.locator("#verdict")).to_have_text("fault")
    expect(page.locator("h2")).to_contain_text("hangs at 1,")
    expect(page.locator(".error")).to_contain_text("error[deadlock]ranks 0 and 1 wait for each other")
    assert count_pixels(page, FAULT) > 400
    timeline(page).focus()
    for key in ["ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator("#details")).to_contain_text("0RECV_B0: stuck; rank 0; never ends")


def test_crossed_messages_are_drawn(report):
    assert count_pixels(report("check examples/swapped-sends.csv"), FAULT) > 10
    assert count_pixels(report("check examples/order.csv"), FAULT) == 0


def test_a_hostile_name_stays_text(report, tmp_path):
    name = "</script><img src=x onerror=alert(1)><!--<script>]]>&amp;/* script */"
    steps = [
        {"op": "kernel", "name": name, "stream": name},
        {"op": "collective", "kind": "barrier", "comm": name, "id": name},
    ]
    program = {
        "format": "pipevet-program",
        "version": 1,
        "stages": 0,
        "microbatches": 0,
        "ranks": [steps, []],
    }
    path = tmp_path / "<b onmouseover=alert(2)>.json"
    path.write_text(json.dumps(program))
    page = report("sim --cost kernel=1", path, "--svg", tmp_path / "figure.svg")
    expect(page.locator("#title")).to_have_text(path.name)
    expect(page.locator(".error")).to_contain_text(name)
    timeline(page).focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#details b")).to_have_text(name)
    assert page.locator("img, #title b").count() == 0
    assert ElementTree.parse(tmp_path / "figure.svg").findtext("{*}title") == path.name


def test_a_job_has_its_memory_against_the_capacity(report):
    page = report("sim examples/jobs/qwen3-235b.sh --gpu H100 --env OVERLAP=1", color_scheme="dark")
    expect(page.locator("details")).to_contain_text("of 79.2 GiBweightsgradientsoptimizeractivations")
    for button in ["#unfold", "#critical", *["#zoom-in"] * 8]:
        page.click(button)
    assert pixel(page, {"x": 2, "y": 2}) == [0x1A, 0x1E, 0x25]


@pytest.mark.parametrize(
    ("command", "panels"),
    [
        ("compare --schedule 1f1b,zbv,dualpipe --pp 4 --microbatches 8", 3),
        ("compare examples/jobs/qwen3-235b.sh --gpu H100 --global-batch 128 --with=--num-layers=7", 2),
        ("search --pp 2 --microbatches 4", 1),
        ("run --schedule 1f1b --pp 2 --microbatches 2 --tp 2", 1),
        ("run --schedule zbv --pp 2 --microbatches 2 --work replay --iterations 1", 2),
        ("check --schedule interleaved --pp 2..3 --microbatches 6", 1),
        ("check examples/faults/sp-norm-grad.block", 1),
        ("sim --schedule 1f1b --pp 2 --microbatches 2 --cost F=0,B=0", 1),
    ],
)
def test_every_command_makes_a_report(report, command, panels):
    expect(report(command).locator(".panel")).to_have_count(panels)


def test_a_steady_row_is_level_when_zoomed_out(report):
    page = report("sim --schedule 1f1b --pp 2 --microbatches 500 --cost F=1,B=2")
    depths = """(data, width, top) => Array.from({length: 400}, (_, x) => {
        let y = top;
        while (data[4 * (y * width + 400 + x) + 2] > data[4 * (y * width + 400 + x)]) y++;
        return y - top;
    })"""
    forwards = pixels(page, depths, FIRST_ROW - 12)
    assert min(forwards) > 0
    assert max(forwards) - min(forwards) <= 1


def test_exposed_communication_is_told_apart_from_idle_time(report):
    page = report("sim --schedule 1f1b --pp 2 --microbatches 1 --cost F=1,B=2,p2p=1")
    expect(page.locator("h2")).to_have_text("takes 8, bubble 62.5% (exposed communication 25.0%, idle 37.5%)")
