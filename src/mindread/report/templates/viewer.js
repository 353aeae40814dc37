// Three slices through one point of a volume. The data are made by brain_viewer.py.
async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Int8Array(await new Response(stream).arrayBuffer());
}

async function start(viewer) {
  const data = JSON.parse(viewer.dataset.volume), shape = data.shape, point = data.start;
  const behind = await unpack(data.behind), marks = await Promise.all(data.marks.map(unpack));
  const maps = await Promise.all(data.layers.map((layer) => unpack(layer.values)));
  const [choice, readout] = ["select", "output"].map((tag) => viewer.querySelector(tag));
  const [canvases, sliders] = ["canvas", "input"].map((tag) => [...viewer.querySelectorAll(tag)]);
  const strides = [1, shape[0], shape[0] * shape[1]], planes = [[1, 2], [0, 2], [0, 1]];
  const zoom = 420 / Math.max(...shape.map((count, axis) => count * data.sides[axis]));

  function drawSlice(canvas, axis) {
    const layer = data.layers[choice.selectedIndex], values = maps[choice.selectedIndex], marked = marks[layer.marks];
    const [across, up] = planes[axis], {width, height} = canvas, picture = new ImageData(width, height);
    const voxel = (x, y) => point[axis] * strides[axis] + Math.floor(x / width * shape[across]) * strides[across]
      + (shape[up] - 1 - Math.floor(y / height * shape[up])) * strides[up];
    for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) {
      const at = voxel(x, y), size = Math.max(-1, Math.min(1, values[at] * layer.unit / layer.limit));
      const grey = behind[at] ? 130 + 0.85 * behind[at] : 255, opacity = Math.min(1, 2.5 * Math.abs(size));
      let colour = data.colours[Math.round(32 + 32 * size)].map((part) => opacity * part + (1 - opacity) * grey);
      if (marked && x && y) {
        const near = [marked[at], marked[voxel(x - 1, y)], marked[voxel(x, y - 1)]];
        if (Math.max(...near) > Math.min(...near)) colour = data.outlines[Math.max(...near) - 1];
      }
      picture.data.set([...colour, 255], 4 * (y * width + x));
    }
    const context = canvas.getContext("2d");
    context.putImageData(picture, 0, 0);
    context.fillStyle = "#1f293366";
    context.fillRect((point[across] + 0.5) / shape[across] * width, 0, 1, height);
    context.fillRect(0, (1 - (point[up] + 0.5) / shape[up]) * height, width, 1);
    context.fillStyle = "#1f2933";
    context.font = "bold 16px sans-serif";
    context.fillText(axis ? "L" : "P", 4, 18);
    context.fillText(axis ? "R" : "A", width - 16, 18);
  }

  function draw() {
    canvases.forEach(drawSlice);
    sliders.forEach((slider, axis) => { slider.value = point[axis]; });
    const layer = data.layers[choice.selectedIndex], at = point.reduce((sum, n, axis) => sum + n * strides[axis], 0);
    const place = data.affine.map((row) => Math.round(point.reduce((sum, n, axis) => sum + n * row[axis], row[3])));
    const test = ["", ", in a significant cluster", ", significant by itself"][marks[layer.marks]?.[at] ?? 0];
    const value = Number((maps[choice.selectedIndex][at] * layer.unit).toPrecision(2));
    readout.textContent = `${place.join(", ")} mm: ${value}${test}`.replaceAll("-", "−");
  }

  for (const layer of data.layers) choice.add(new Option(layer.name));
  choice.onchange = draw;
  canvases.forEach((canvas, axis) => {
    const [across, up] = planes[axis];
    [canvas.width, canvas.height] = [across, up].map((along) => Math.ceil(shape[along] * data.sides[along] * zoom));
    canvas.parentElement.style.flex = `${canvas.width} 1 0`;
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      const within = (share, along) => Math.max(0, Math.min(shape[along] - 1, Math.floor(share * shape[along])));
      point[across] = within(event.offsetX / canvas.clientWidth, across);
      point[up] = within(1 - event.offsetY / canvas.clientHeight, up);
      draw();
    };
    sliders[axis].max = shape[axis] - 1;
    sliders[axis].oninput = () => { point[axis] = Number(sliders[axis].value); draw(); };
  });
  draw();
}

document.querySelectorAll(".viewer").forEach(start);
