const filter = document.getElementById("filter");
const clusters = [...document.querySelectorAll(".cluster")].map((element) => ({
  element,
  words: element.dataset.words.toLowerCase(),
  pools: [...element.querySelectorAll(".pool")].map((pool) => ({
    element: pool,
    words: `${element.dataset.words} ${pool.dataset.words}`.toLowerCase(),
    gpus: Number(pool.dataset.gpus),
  })),
}));

// Few enough matches to read are opened; clearing the filter puts back what the reader had open.
const mostOpen = Number(document.querySelector("main").dataset.mostOpen);
let openBefore = null;

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function applyFilter() {
  const wanted = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = ({ words }) => wanted.every((word) => words.includes(word));
  for (const cluster of clusters) {
    for (const pool of cluster.pools) pool.element.hidden = !matches(pool);
    cluster.element.hidden = !matches(cluster) && !cluster.pools.some(matches);
  }
  const shown = clusters.filter(({ element }) => !element.hidden);
  const pools = shown.flatMap((cluster) => cluster.pools.filter(matches));
  const gpus = pools.reduce((sum, pool) => sum + pool.gpus, 0);
  const summary = `${counted(pools.length, "pool")} with ${counted(gpus, "GPU")} in ${counted(shown.length, "cluster")}`;
  document.getElementById("matches").value = !wanted.length ? "" : shown.length ? summary : "Nothing matches";

  if (wanted.length) {
    openBefore ??= new Set(clusters.filter(({ element }) => element.open));
    setOpen(() => shown.length <= mostOpen);
  } else if (openBefore) {
    setOpen((cluster) => openBefore.has(cluster));
    openBefore = null;
  }
}

function setOpen(isOpen) {
  for (const cluster of clusters) cluster.element.open = isOpen(cluster);
}

// A page served over plain HTTP gets no clipboard, so there the Pod is shown and selected for the reader to copy.
async function copyPod({ target: button }) {
  const pod = button.parentElement.querySelector("pre");
  try {
    await navigator.clipboard.writeText(pod.textContent);
    button.textContent = "Copied";
  } catch {
    pod.parentElement.open = true;
    getSelection().selectAllChildren(pod);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy Pod"), 2000);
}

for (const button of document.querySelectorAll(".offer button")) {
  button.addEventListener("click", copyPod);
  button.hidden = false;
}
filter.addEventListener("input", applyFilter);
document.getElementById("expand").addEventListener("click", () => setOpen(() => true));
document.getElementById("collapse").addEventListener("click", () => setOpen(() => false));
document.querySelector("nav").hidden = false;
