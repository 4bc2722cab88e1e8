{
  global: plait_*;
  local: *;
};
