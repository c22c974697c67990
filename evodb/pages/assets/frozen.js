// A report holds all its pages, and shows the one that the address names after its #.
const pages = new Map([...document.querySelectorAll("main")].map((page) => [page.dataset.address, page]));
const trouble = document.getElementById("trouble");

const site = {
  plotly: async () => {},
  href: (address) => (pages.has(address) ? `#${address}` : null),
  open: (address) => {
    if (pages.has(address)) location.hash = address;
    else trouble.textContent = "This report does not hold that page; `evodb explore` shows every one.";
    trouble.hidden = pages.has(address);
  },
};

async function show() {
  const wanted = pages.get(location.hash.slice(1)) ?? pages.values().next().value;
  for (const page of pages.values()) page.hidden = page !== wanted;
  trouble.hidden = true;
  markTab(wanted.dataset.address);
  document.body.classList.remove("drawn");
  await Promise.all([...wanted.querySelectorAll("figure")].map(draw));
  document.body.classList.add("drawn");
}

addEventListener("hashchange", () => show().then(() => scrollTo(0, 0)));
show();
