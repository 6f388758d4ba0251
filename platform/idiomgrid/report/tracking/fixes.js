// Runs before MLflow's own page, and fixes three things in it.
(() => {
  "use strict";
  const { getItem, setItem } = Storage.prototype;

  // 1. MLflow's links, such as the breadcrumb, lead to pages about traces unless it knows that these are runs.
  if (!localStorage.getItem("mlflow.workflowType_v1")) localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');

  // 2. MLflow keeps one set of columns for an experiment, in the browser, and applies a shared view only until a reload.
  // Here the address names the view, and MLflow is handed that view's columns when it reads the saved ones.
  const SAVED_COLUMNS = /^MLflowLocalStorage-[\d.]+-ExperimentPage-\["(\d+)"\]-ReactComponentState$/;
  const SHARED = "viewStateShareKey=idiomgrid-";
  const viewName = () => location.hash.match(/[?&]view=([\w-]+)/)?.[1] ?? "leaderboard";
  const runsPage = () => location.hash.match(/^#\/experiments\/\d+\/runs(?=\?|$)/)?.[0];
  const tags = new Map();
  let leaving = false;

  function publishedView(experiment) {
    if (!tags.has(experiment)) {
      // Reading the browser's storage cannot wait for a promise.
      const request = new XMLHttpRequest();
      request.open("GET", `ajax-api/2.0/mlflow/experiments/get?experiment_id=${experiment}`, false);
      request.send();
      tags.set(experiment, JSON.parse(request.responseText).experiment?.tags ?? []);
    }
    return tags.get(experiment).find(({ key }) => key === `mlflow.sharedViewState.idiomgrid-${viewName()}`)?.value;
  }

  // The user's own changes to a view stay until a run changes the view itself.
  Storage.prototype.getItem = function (key) {
    const experiment = SAVED_COLUMNS.exec(key)?.[1];
    const published = experiment && publishedView(experiment);
    if (!published) return getItem.call(this, key);
    const own = JSON.parse(getItem.call(this, `${key}-${viewName()}`));
    return own?.published === published ? own.changed : published;
  };
  Storage.prototype.setItem = function (key, value) {
    const experiment = SAVED_COLUMNS.exec(key)?.[1];
    const published = experiment && publishedView(experiment);
    if (!published) setItem.call(this, key, value);
    else if (!leaving) setItem.call(this, `${key}-${viewName()}`, JSON.stringify({ published, changed: value }));
  };

  // MLflow reads the columns only when it opens the table, so going from one view to another loads the page again.
  const replaceState = history.replaceState.bind(history);
  let shown = {};
  function follow() {
    if (location.hash.includes(SHARED)) replaceState(history.state, "", location.hash.replace(SHARED, "view="));
    if (shown.page && shown.page === runsPage() && shown.view !== viewName()) {
      leaving = true;
      location.reload();
    }
    shown = { page: runsPage(), view: viewName() };
  }
  for (const name of ["pushState", "replaceState"]) {
    const change = history[name].bind(history);
    history[name] = (...given) => {
      change(...given);
      follow();
    };
  }
  addEventListener("popstate", follow);
  follow();

  // 3. On Compare, the metrics' names and values are two grids, and the names scroll one step behind the values.
  addEventListener("scroll", ({ target }) => {
    if (!target.matches?.(".CompareRunView .ReactVirtualized__Grid")) return;
    const [names, values] = target.closest(".CompareRunView").querySelectorAll(".ReactVirtualized__Grid");
    // The values may have a scroll bar below them, and then scroll that much further.
    names.firstChild.style.marginBottom = `${values.offsetHeight - values.clientHeight}px`;
    requestAnimationFrame(() => { names.scrollTop = values.scrollTop; });
  }, true);
})();
