// A group takes one direction of one sample through all the steps, so a sequence is one launch. The host defines CELL,
// GATES, and RESETS_FIRST for a GRU that applies its reset gate before the product.
//   projected   [direction][step][sample][gate][unit]: the inputs' share of the gates, with its bias
//   recurrence  [direction][unit before][gate][unit]
//   scratch     for each group h, c and the recurrent share of the gates, in f32 whatever else is stored

#define FOR_UNITS for (int unit = get_local_id(0); unit < p.hidden; unit += GROUP)
#define SYNCHRONIZE barrier(CLK_GLOBAL_MEM_FENCE)

/// Columns `begin` to `end` of bias + state x recurrence.
HELPER void multiply(int hidden, global const float* state, global const real* recurrence, global const real* bias,
                     global float* gates, int begin, int end) {
  for (int column = begin + get_local_id(0) * WIDTH; column < end; column += GROUP * WIDTH) {
    const int count = min(WIDTH, end - column);
    floatv sum = load_lanes(bias + column, 1, count);
    for (int i = 0; i < hidden; ++i) sum += state[i] * load_lanes(recurrence + (i * GATES * hidden + column), 1, count);
    float lanes[WIDTH];
    vstorev(sum, 0, lanes);
    FOR_LANES(lane) {
      if (lane < count) gates[column + lane] = lanes[lane];
    }
  }
}

HELPER float bounded(float x, float clip) { return x > clip ? clip : x < -clip ? -clip : x; }

#define GATE(index) (load(inputs + ((index) * p.hidden + unit)) + gates[(index) * p.hidden + unit])
#define SIGMOID(x) logistic(bounded(x, p.clip))
#define TANH(x) tanh(bounded(x, p.clip))

KERNEL(GROUP, 1)
recurrent(global const real* projected, global const real* recurrence, global const real* bias,
          global const real* peepholes, global const real* first_h, global const real* first_c, global real* y,
          global real* last_h, global real* last_c, global float* scratch, Recurrence p) {
  const int direction = get_group_id(0) / p.samples;
  const int sample = get_group_id(0) % p.samples;
  const int own = get_group_id(0) * p.hidden;
  const int columns = GATES * p.hidden;
  global float* h = scratch + own * (2 + GATES);
  global float* c = h + p.hidden;
  global float* gates = c + p.hidden;
  recurrence += p.recurrence + direction * p.hidden * columns;
  bias += p.bias + direction * columns;
  peepholes += p.peepholes + direction * 3 * p.hidden;
  FOR_UNITS {
    h[unit] = load(first_h + (p.first_h + own + unit));
    c[unit] = load(first_c + (p.first_c + own + unit));
  }
  SYNCHRONIZE;

  for (int i = 0; i < p.steps; ++i) {
    const int step = direction == 1 || p.reverse ? p.steps - 1 - i : i;
    const int row = (direction * p.steps + step) * p.samples + sample;
    global const real* inputs = projected + (p.projected + row * columns);
#if RESETS_FIRST
    multiply(p.hidden, h, recurrence, bias, gates, 0, 2 * p.hidden);
    SYNCHRONIZE;
    FOR_UNITS c[unit] = SIGMOID(GATE(1)) * h[unit];
    SYNCHRONIZE;
    multiply(p.hidden, c, recurrence, bias, gates, 2 * p.hidden, columns);
#else
    multiply(p.hidden, h, recurrence, bias, gates, 0, columns);
#endif
    SYNCHRONIZE;
    FOR_UNITS {
      float next;
      if (CELL == kRnn) {
        next = TANH(GATE(0));
      } else if (CELL == kGru) {
        const float update = SIGMOID(GATE(0));
        if (!RESETS_FIRST) gates[2 * p.hidden + unit] *= SIGMOID(GATE(1));
        next = (1 - update) * TANH(GATE(2)) + update * h[unit];
      } else {
#define PEEPING(index) SIGMOID(GATE(index) + load(peepholes + ((index) * p.hidden + unit)) * c[unit])
        const float input = PEEPING(0);
        c[unit] = (p.input_forget ? 1 - input : PEEPING(2)) * c[unit] + input * TANH(GATE(3));
        next = PEEPING(1) * tanh(c[unit]);
      }
      h[unit] = next;
      store(next, y + (p.y + step * p.directions * p.samples * p.hidden + own + unit));
    }
    SYNCHRONIZE;
  }

  FOR_UNITS {
    store(h[unit], last_h + (p.last_h + own + unit));
    if (CELL == kLstm) store(c[unit], last_c + (p.last_c + own + unit));
  }
}
