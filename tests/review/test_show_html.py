import html
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
MARKUP = """</script><img src=x onerror="document.title='run'"> & {{ 7 * 7 }}"""

# What a test's script may use.
PRELUDE = """
const all = (selector) => [...document.querySelectorAll(selector)];
const visible = (selector) => all(selector).filter((element) => element.checkVisibility()).map(({id}) => id);
const type = (text) => {
  const input = document.getElementById("filter");
  input.value = text;
  input.dispatchEvent(new Event("input"));
  return document.getElementById("matches").value;
};
"""


def inventory(name):
    return f"""
        version: 1
        pools:
          sliced:
            gpu: A100-80GB
            gpusPerNode: 2
            nodes: ["gpu-[01-20].{name}.example.com"]
            mig: all-1g.10gb
          instinct: {{gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: QPX/NPS4, taints: ["amd:NoSchedule"]}}
        cloudPak:
          url: https://cpd.example.com
          credentialsSecret: cpd-admin
          runtimes:
            small: {{base: jupyter, displayName: {json.dumps(MARKUP)}, pools: [sliced]}}
    """


@pytest.fixture
def page(gpugen, write):
    def page(clusters):
        write({f"inventories/c{number:03}.yaml": inventory(f"c{number:03}") for number in range(clusters)})
        result = gpugen("show", "--format", "html")
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return page


@pytest.fixture
def browse(workdir):
    """`browse(page, script, *flags)` opens the page, and gives what the body of a JavaScript function returns."""
    if not CHROMIUM:
        assert not os.environ.get("CI"), "CI must install chromium"
        pytest.skip("chromium is not on PATH")

    def browse(page, script, *flags):
        probe = f"{PRELUDE} document.body.dataset.answer = JSON.stringify((() => {{ {script} }})());"
        path = workdir / "fleet.html"
        path.write_text(page.replace("</body>", f"<script>{{ {probe} }}</script></body>"))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            command = [CHROMIUM, *FLAGS, f"--user-data-dir={profile}", *flags, "--dump-dom", path.as_uri()]
            dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
        return json.loads(html.unescape(re.search(r'data-answer="([^"]*)"', dom)[1]))

    return browse


def test_the_page_refers_to_nothing_outside_itself(page):
    text = page(2)
    targets = re.findall(r'\b(?:href|src|action)="([^"]*)"', text)
    assert set(targets) == {"data:,", "#pool/c000/sliced", "#pool/c001/sliced"}
    assert all(f'id="{target[1:]}"' in text for target in targets if target.startswith("#"))
    assert not re.search(r"url\(|@import|https?:", text)
    assert "default-src 'none'" in text


@pytest.mark.slow
def test_every_gpu_is_drawn_to_scale(page, browse):
    script = """return all(".gpu").map((gpu) => [...gpu.children].map(
        (piece) => [piece.textContent, Math.round(8 * piece.offsetWidth / gpu.offsetWidth)]))"""
    instinct, sliced = [["48 GB", 2]] * 4, [["1g.10gb", 1]] * 7 + [["", 1]]
    assert browse(page(1), script) == [instinct] * 8 + [sliced] * 2


@pytest.mark.slow
def test_users_text_stays_text(page, browse):
    script = """return [all(".runtimes td")[1].textContent, all("img").length, document.title]"""
    assert browse(page(1), script) == [MARKUP, 0, "GPU fleet"]


@pytest.mark.slow
def test_a_hundred_clusters_start_collapsed_and_can_be_filtered(page, browse):
    script = """
        const seen = {start: [visible(".cluster").length, visible(".pool").length]};
        seen.node = [type("GPU-07.c042"), visible(".cluster"), visible(".pool")];
        seen.words = [type("c01 qpx"), visible(".pool")];
        seen.none = [type("h200"), visible(".cluster")];
        seen.cleared = [type(""), visible(".cluster").length, visible(".pool").length];
        document.getElementById("expand").click();
        seen.expanded = visible(".pool").length;
        document.getElementById("collapse").click();
        seen.collapsed = visible(".pool").length;
        return seen;
    """
    assert browse(page(100), script) == {
        "start": [100, 0],
        "node": ["1 pool with 40 GPUs in 1 cluster", ["cluster/c042"], ["pool/c042/sliced"]],
        "words": ["10 pools with 80 GPUs in 10 clusters", []],
        "none": ["Nothing matches", []],
        "cleared": ["", 100, 0],
        "expanded": 200,
        "collapsed": 0,
    }


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
def test_both_schemes_are_legible_in_a_narrow_window(page, browse, dark):
    script = """return [
        all("body, .gpu :not(.is-leftover), .taint, .runtime").map((element) => getComputedStyle(element))
            .map((style) => [style.color, style.backgroundColor]),
        document.documentElement.scrollWidth <= innerWidth]"""
    scheme = f"--blink-settings=preferredColorScheme={0 if dark else 1}"
    colours, fits = browse(page(1), script, scheme, "--window-size=500,800")
    assert fits
    for text, background in colours:
        darker, lighter = map(luminance, (background, text) if dark else (text, background))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5  # WCAG AA


@pytest.mark.slow
def test_the_button_copies_the_pod_or_else_selects_it(page, browse, gpugen):
    script = """
        const [copied, [first, second]] = [[], all(".offer button")];
        const use = (value) => Object.defineProperty(navigator, "clipboard", {value, configurable: true});
        use({writeText: (text) => copied.push(text)});
        first.click();
        use(undefined);
        second.click();
        return [copied, getSelection().toString().trim(), first.checkVisibility()];
    """
    seen = browse(page(1), script)
    assert seen == [[gpugen("pod", "instinct").stdout], gpugen("pod", "sliced").stdout.strip(), True]
