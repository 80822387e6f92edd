// The page is whole without this script, which only filters it.
const filters = document.getElementById("filters");
const search = document.getElementById("search");
const check = document.getElementById("check");
const findings = [...document.querySelectorAll(".finding")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
}));

function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/);
  const groups = [...filters.querySelectorAll(":checked")].map((box) => box.name);
  for (const { element, text } of findings) {
    element.hidden = !(
      groups.includes(element.dataset.group) &&
      (!check.value || check.value === element.dataset.check) &&
      words.every((word) => text.includes(word))
    );
  }
  const shown = findings.filter(({ element }) => !element.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${findings.length}`;
}

if (filters) {
  filters.hidden = false;
  filters.addEventListener("input", applyFilters);
  applyFilters();
}
